#pragma once

// What an output of a result file holds: the inverse of nexus/output_data.cpp.

#include <map>

#include "storage/results/saved_columns.hpp"
#include "storage/results/saved_spots.hpp"

namespace ringstream {

struct SavedOutput::Datasets {
  std::shared_ptr<const ResultEntry::Datasets> entry;
  hdf5::Handle group;
  /// Those in its own `data`.
  std::vector<SavedColumn> own;
  /// For each array of the layout that is by frame.
  std::map<std::string, const SavedColumn*> columns;
  SavedSpots spots;
  const SavedColumn* series_index = nullptr;
  std::uint64_t rows = 0;
  /// Of a map that is opened as one row: the saved row with its stamps, and its images.
  std::uint64_t stamps_row = 0;
  std::vector<Array> images;

  [[nodiscard]] const SavedColumn* column_of(const Array& array) const {
    const auto found = columns.find(array.name);
    return array.per_frame() && found != columns.end() ? found->second : nullptr;
  }
};

inline bool is_map_image(const Array& array) { return array.name == "mean" || array.name == "count"; }

/// An output that was named like a member of the entry got an underscore.
std::string published_output_name(std::string group);

/// Fills `sets` from the NXdata group `data` of an output.
OutputDescription open_saved_data(hdf5::Id file, const std::shared_ptr<const ResultEntry::Datasets>& entry,
                                  const std::string& group_name, const std::string& data,
                                  const std::shared_ptr<SavedOutput::Datasets>& sets);

/// Reads the description of the output in the entry's group of this name.
SavedOutput open_saved_output(hdf5::Id file, const std::shared_ptr<const ResultEntry::Datasets>& entry,
                              const std::string& group_name);

}  // namespace ringstream
