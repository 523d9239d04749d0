#pragma once

// What the parts of the reader of result files share.

#include <algorithm>
#include <string>
#include <vector>

#include "storage/hdf5/dataset.hpp"
#include "storage/results/result_file.hpp"

namespace ringstream {

/// No axis has more points, and no row more bytes.
inline constexpr std::uint64_t most_saved_row_bytes = std::uint64_t{1} << 31U;

/// A dataset that grows by rows, as the array that it was published as.
class SavedColumn {
 public:
  SavedColumn(hdf5::Id file, const std::string& path, std::string name);

  [[nodiscard]] std::uint64_t rows() const { return dataset_.shape().front(); }
  [[nodiscard]] hdf5::Id id() const { return dataset_.id(); }
  [[nodiscard]] std::size_t row_bytes() const { return row_elements_ * size_of(layout.type); }
  [[nodiscard]] Array read(std::uint64_t first, std::size_t count) const;
  /// Of a column that must have one such number in each row.
  template <typename T>
  [[nodiscard]] std::vector<T> numbers(std::uint64_t first, std::size_t count) const {
    if (layout.type != data_type_of<T>() || layout.shape.size() != 1) {
      throw InputError("{} is damaged: expected one {} in each row", dataset_.name(), name_of(data_type_of<T>()));
    }
    const Array array = read(first, count);
    const std::span<const T> values = array.data.as<const T>();
    return {values.begin(), values.end()};
  }

  /// With no rows.
  Array layout;

 private:
  hdf5::Dataset dataset_;
  std::size_t row_elements_ = 1;
};

struct ResultEntry::Datasets {
  Datasets(hdf5::Id file, const std::string& entry);

  std::string path;
  hdf5::Handle group;
  SavedColumn frame;
  SavedColumn time;
  SavedColumn exposure;
  SavedColumn status;
  SavedColumn series_index;
  /// Earlier files have none.
  std::optional<SavedColumn> timestamp;
  hdf5::Handle reason;
  /// Named `value_NAME`.
  std::vector<SavedColumn> values;
  std::shared_ptr<const ValueUnits> units;
  /// Those that all of these have.
  std::uint64_t rows = 0;
  /// The id, config and doubts of each line of `series`.
  std::vector<Patterns> lines;
};

/// What a number in a `status` column stands for. A crash can leave a row that has none yet.
inline nexus::FrameStatus saved_frame_status(std::uint8_t number) {
  return std::min(static_cast<nexus::FrameStatus>(number), nexus::FrameStatus::not_saved);
}

/// In the order of their creation, which is that of the published arrays.
std::vector<std::string> members_as_written(hdf5::Id group);

/// Whether this member is only a further link to an object that has its place elsewhere.
bool is_linked_from_elsewhere(hdf5::Id object, const std::string& path);

}  // namespace ringstream
