#include "storage/nexus/spot_lists.hpp"

#include <functional>

#include "core/spot_arrays.hpp"
#include "storage/hdf5/write.hpp"
#include "storage/nexus/groups.hpp"

namespace ringstream::nexus {

SpotLists::SpotLists(hdf5::Id group, const Patterns& layout, std::size_t chunk_rows)
    : offsets_(group, "offsets", DataType::int64, {}, chunk_rows) {
  hdf5::set_texts_attribute(offsets_.dataset(), "dimensions", std::vector<std::string>{offsets_dimension});
  offsets_.put_number(0, spots_);
  const std::size_t chunk_spots = std::max<std::size_t>(8 * chunk_rows, 1024);
  for (const Array& array : layout.arrays) {
    if (!is_per_spot(array)) continue;
    Column column(group, member_name(array.name), array.type, {}, chunk_spots);
    hdf5::set_texts_attribute(column.dataset(), "dimensions", array.dims);
    const AxisLabel label = axis_label(array.unit);
    if (!label.units.empty()) hdf5::set_text_attribute(column.dataset(), "units", label.units);
    if (!label.quantity.empty()) hdf5::set_text_attribute(column.dataset(), "long_name", label.quantity);
    columns_.emplace(array.name, std::move(column));
  }
}

bool SpotLists::add(const Patterns& patterns, std::span<const std::uint64_t> rows) {
  const std::span<const std::int64_t> offsets = spot_offsets(patterns.arrays);
  if (offsets.size() != rows.size() + 1) return false;
  if (rows.empty()) return true;
  if (rows.front() < rows_ || std::ranges::adjacent_find(rows, std::greater_equal{}) != rows.end()) return false;
  for (const Array& array : patterns.arrays) {
    if (is_per_spot(array) && !array.data.empty()) columns_.at(array.name).put(spots_, array.data.bytes());
  }
  for (std::size_t index = 0; index < rows.size(); ++index) {
    put_empty_rows(rows_, rows[index]);
    spots_ += offsets[index + 1] - offsets[index];
    rows_ = rows[index] + 1;
    offsets_.put_number(rows_, spots_);
  }
  padded_rows_ = rows_;
  return true;
}

void SpotLists::flush(std::uint64_t rows) {
  for (auto& [name, column] : columns_) column.flush(spots_);
  put_empty_rows(padded_rows_, rows);
  padded_rows_ = std::max(padded_rows_, rows);
  offsets_.flush(rows + 1);
}

void SpotLists::put_empty_rows(std::uint64_t first, std::uint64_t end) {
  for (std::uint64_t row = first; row < end; ++row) offsets_.put_number(row + 1, spots_);
}

}  // namespace ringstream::nexus
