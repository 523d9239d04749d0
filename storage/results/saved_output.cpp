// The rows of one output of a result file.

#include "core/spot_arrays.hpp"
#include "storage/results/saved_layout.hpp"

namespace ringstream {

SavedOutput::SavedOutput(OutputDescription saved, std::shared_ptr<const Datasets> datasets)
    : description(std::move(saved)), datasets_(std::move(datasets)) {}

std::uint64_t SavedOutput::rows() const { return datasets_->rows; }

std::uint64_t SavedOutput::spots() const { return datasets_->spots.size(); }

hdf5::Id SavedOutput::group() const { return datasets_->group; }

std::size_t SavedOutput::rows_at_a_time() const {
  constexpr std::size_t stretch_bytes = std::size_t{4} << 20U;
  // Spots may all be in a few frames, so their mean number says little.
  std::size_t bytes = spot_offsets(description.layout.arrays).empty() ? 256 : 32768;
  for (const Array& array : description.layout.arrays) {
    if (const SavedColumn* column = datasets_->column_of(array)) bytes += column->row_bytes();
  }
  return std::max<std::size_t>(1, stretch_bytes / bytes);
}

SavedRows SavedOutput::read(std::uint64_t first, std::size_t count) const {
  first = std::min(first, rows());
  count = std::min<std::uint64_t>(count, rows() - first);
  SavedRows read{.patterns = description.layout};
  for (Array& array : read.patterns.arrays) {
    if (const SavedColumn* column = datasets_->column_of(array))
      array = column->read(datasets_->stamps_row + first, count);
    const auto image = std::ranges::find(datasets_->images, array.name, &Array::name);
    if (count == 0 || image == datasets_->images.end()) continue;
    array.shape.front() = 1;
    array.data = image->data;
  }
  datasets_->spots.read(first, count, read.patterns);
  read.status.resize(count);
  if (description.row_per_frame) {
    std::ranges::transform(datasets_->entry->status.numbers<std::uint8_t>(first, count), read.status.begin(),
                           saved_frame_status);
  }
  const std::vector<Patterns>& lines = datasets_->entry->lines;
  read.series = datasets_->series_index->numbers<std::uint32_t>(first, count);
  if (count == 0) return read;
  for (std::uint32_t& line : read.series) line = std::min(line, static_cast<std::uint32_t>(lines.size() - 1));
  const Patterns& line = lines[read.series.front()];
  read.patterns.id = line.id;
  read.patterns.config = line.config;
  read.patterns.doubts = line.doubts;
  return read;
}

std::pair<std::uint64_t, std::uint64_t> SavedOutput::rows_of_series(std::uint32_t line) const {
  const auto first_row_from = [&](std::uint64_t wanted) {
    std::uint64_t low = 0;
    for (std::uint64_t high = rows(); low < high;) {
      const std::uint64_t middle = low + (high - low) / 2;
      const bool is_before = datasets_->series_index->numbers<std::uint32_t>(middle, 1).front() < wanted;
      (is_before ? low : high) = is_before ? middle + 1 : middle;
    }
    return low;
  };
  const std::uint64_t first = first_row_from(line);
  return {first, std::max(first, first_row_from(std::uint64_t{line} + 1)) - first};
}

}  // namespace ringstream
