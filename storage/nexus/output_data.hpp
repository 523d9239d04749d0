#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "reduce/recipe/recipe.hpp"
#include "storage/nexus/column.hpp"
#include "storage/nexus/frame_table.hpp"
#include "storage/nexus/spot_lists.hpp"

namespace ringstream::nexus {

/// One output's NXdata group. Its arrays and axes are whatever the output's `Patterns` hold.
class OutputData {
 public:
  /// The description's layout may have rows, which are not saved. `frames` must outlive this.
  OutputData(hdf5::Id parent, const OutputDescription& description, const FrameTable& frames);

  [[nodiscard]] hdf5::Id group() const { return group_; }
  /// Returns what could not be saved, if anything.
  std::optional<std::string> add(const Patterns& patterns);
  void flush();

 private:
  struct Field {
    Column column;
    DataType type;
    std::vector<std::size_t> row_shape;
  };

  /// Whether the array has rows that this group stores, rather than links to or leaves to the entry's `values`.
  [[nodiscard]] bool stores(const Array& array) const;
  Field& field_for(const Array& array);
  /// As further axes along the frames.
  void link_new_values();
  void write_axes(const OutputDescription& description);
  void describe_plot(const Patterns& layout);
  /// Readies the group for a finished map: a new one, unless it goes on from the last. False if there is no room.
  bool make_room_for_map(const Patterns& map);
  /// The file's row for each of the patterns' own; empty if one has none.
  std::vector<std::uint64_t> rows_for(const Patterns& patterns);

  const FrameTable& frames_;
  bool row_per_frame_;
  /// Only for maps over motors.
  hdf5::Handle parent_;
  hdf5::Handle group_;
  /// How many of the parent's groups hold one.
  std::size_t maps_ = 0;
  std::map<std::string, Field> fields_;
  std::optional<SpotLists> spots_;
  /// Only where a row is not a frame.
  std::optional<Column> series_index_;
  std::uint64_t appended_ = 0;
  std::size_t linked_values_ = 0;
};

}  // namespace ringstream::nexus
