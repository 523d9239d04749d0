#include "storage/results/saved_spots.hpp"

#include "core/spot_arrays.hpp"
#include "storage/hdf5/input_file.hpp"
#include "storage/hdf5/read.hpp"

namespace ringstream {

bool SavedSpots::take(SavedColumn& column) {
  Array layout = column.layout;
  layout.dims = hdf5::read_texts(hdf5::try_open_attribute(column.id(), "dimensions"));
  if (is_per_spot(layout)) {
    columns_.push_back(&column);
    spots_ = static_cast<std::int64_t>(std::min<std::uint64_t>(spots_, column.rows()));
    column.layout = std::move(layout);
    return true;
  }
  if (!is_spot_offsets(layout) || layout.shape.size() != 1) return false;
  offsets_ = &column;
  column.layout = offsets_array(std::vector<std::int64_t>{0});
  return true;
}

std::uint64_t SavedSpots::whole_rows(const std::string& where) const {
  if (offsets_ == nullptr || columns_.empty()) throw InputError("{} is damaged: it lacks its spots or offsets", where);
  std::uint64_t low = 0;
  for (std::uint64_t high = offsets_->rows(); low + 1 < high;) {
    const std::uint64_t middle = low + (high - low) / 2;
    const std::int64_t offset = offsets_->numbers<std::int64_t>(middle, 1).front();
    (offset >= 0 && offset <= spots_ ? low : high) = middle;
  }
  return low;
}

void SavedSpots::read(std::uint64_t first, std::size_t count, Patterns& patterns) const {
  // More than `max_spots` can be.
  constexpr std::int64_t most_in_a_row = std::int64_t{1} << 20U;
  if (offsets_ == nullptr || count == 0 || spot_offsets(patterns.arrays).empty()) return;
  std::vector<std::int64_t> offsets = offsets_->numbers<std::int64_t>(first, count + 1);
  // In a file that grows, the last rows may have got their spots since it was opened.
  for (std::int64_t& offset : offsets) offset = std::min(offset, spots_);
  const auto misfit = [](std::int64_t begin, std::int64_t end) { return end < begin || end - begin > most_in_a_row; };
  if (offsets.front() < 0 || std::ranges::adjacent_find(offsets, misfit) != offsets.end()) {
    throw InputError("{} is damaged: the offsets of {} are out of order", hdf5::file_name_of(offsets_->id()),
                     patterns.name);
  }
  const std::int64_t begin = offsets.front();
  for (std::int64_t& offset : offsets) offset -= begin;
  for (auto column = columns_.begin(); Array & array : patterns.arrays) {
    if (is_per_spot(array)) array = (*column++)->read(begin, offsets.back());
    if (is_spot_offsets(array)) array = offsets_array(offsets);
  }
}

}  // namespace ringstream
