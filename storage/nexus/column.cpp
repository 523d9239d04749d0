#include "storage/nexus/column.hpp"

#include <hdf5.h>

#include <algorithm>
#include <limits>

#include "storage/hdf5/types.hpp"
#include "storage/hdf5/write.hpp"

namespace ringstream::nexus {
namespace {

/// Large enough to write at the disk's speed, and small enough for a reader's default chunk cache.
constexpr std::size_t column_chunk_bytes = std::size_t{512} << 10U;

Buffer absent_element(DataType type) {
  return visit_type(type, []<typename T>(T) {
    using Limits = std::numeric_limits<T>;
    const T value = Limits::has_quiet_NaN ? Limits::quiet_NaN() : Limits::is_signed ? Limits::min() : Limits::max();
    return Buffer::copy_of(std::span(&value, 1));
  });
}

/// By default HDF5 clears two megabytes for each text that it converts.
hdf5::Id small_conversions() {
  static const hdf5::Id transfer = [] {
    const hdf5::Id list = hdf5::check(H5Pcreate(H5P_DATASET_XFER), "cannot prepare to write");
    hdf5::check(H5Pset_buffer(list, 4096, nullptr, nullptr), "cannot prepare to write");
    return list;
  }();
  return transfer;
}

std::vector<hsize_t> column_dimensions(hsize_t rows, const std::vector<std::size_t>& row_shape) {
  std::vector<hsize_t> dimensions(row_shape.size() + 1, rows);
  std::copy(row_shape.begin(), row_shape.end(), dimensions.begin() + 1);
  return dimensions;
}

}  // namespace

Column::Column(hdf5::Id parent, const std::string& name, DataType type, std::vector<std::size_t> row_shape,
               std::size_t chunk_rows)
    : Column(parent, name, hdf5::own(H5Tcopy(hdf5::type_id(type)), "cannot create {}", name), std::move(row_shape),
             chunk_rows, absent_element(type).bytes()) {}

Column Column::of_text(hdf5::Id parent, const std::string& name, std::size_t width, std::size_t chunk_rows) {
  hdf5::Handle type = hdf5::own(H5Tcopy(H5T_C_S1), "cannot create {}", name);
  hdf5::check(H5Tset_size(type, width == 0 ? H5T_VARIABLE : width), "cannot create {}", name);
  hdf5::check(H5Tset_cset(type, H5T_CSET_UTF8), "cannot create {}", name);
  const std::vector<std::byte> empty_text(width);
  return {parent, name, std::move(type), {}, chunk_rows, empty_text};
}

Column::Column(hdf5::Id parent, std::string name, hdf5::Handle type, std::vector<std::size_t> row_shape,
               std::size_t chunk_rows, Bytes fill)
    : name_(std::move(name)), type_(std::move(type)), row_shape_(std::move(row_shape)), row_bytes_(H5Tget_size(type_)) {
  for (const std::size_t size : row_shape_) row_bytes_ *= size;
  if (row_bytes_ == 0) throw hdf5::Failure("cannot create {}: its rows are empty", name_);
  chunk_rows_ = std::max<std::size_t>(1, std::min(chunk_rows, column_chunk_bytes / row_bytes_));

  const int rank = static_cast<int>(row_shape_.size() + 1);
  const hdf5::Handle space = hdf5::own(H5Screate_simple(rank, column_dimensions(0, row_shape_).data(),
                                                        column_dimensions(H5S_UNLIMITED, row_shape_).data()),
                                       "cannot create {}", name_);
  const hdf5::Handle layout = hdf5::own(H5Pcreate(H5P_DATASET_CREATE), "cannot create {}", name_);
  hdf5::check(H5Pset_chunk(layout, rank, column_dimensions(chunk_rows_, row_shape_).data()), "cannot chunk {}", name_);
  if (!fill.empty()) hdf5::check(H5Pset_fill_value(layout, type_, fill.data()), "cannot create {}", name_);
  dataset_ = hdf5::own(H5Dcreate2(parent, name_.c_str(), type_, space, H5P_DEFAULT, layout, H5P_DEFAULT),
                       "cannot create {}", name_);
}

void Column::put(std::uint64_t first_row, Bytes rows) {
  const std::uint64_t gathered_end = gathered_row_ + gathered_.size() / row_bytes_;
  if (first_row >= gathered_row_ && first_row + rows.size() / row_bytes_ <= gathered_end) {
    std::copy(rows.begin(), rows.end(), gathered_.data() + (first_row - gathered_row_) * row_bytes_);
    return;
  }
  if (first_row != gathered_end) write_gathered();
  while (rows.size() >= row_bytes_) {
    const std::size_t room = chunk_rows_ - first_row % chunk_rows_;
    const std::size_t count = std::min(room, rows.size() / row_bytes_);
    const Bytes part = rows.first(count * row_bytes_);
    if (count == chunk_rows_) {
      write(first_row, count, part.data());
    } else {
      if (gathered_.empty()) gathered_row_ = first_row;
      gathered_.insert(gathered_.end(), part.begin(), part.end());
      if (count == room) write_gathered();
    }
    first_row += count;
    rows = rows.subspan(part.size());
  }
}

void Column::put_text(std::uint64_t row, std::string_view text) {
  std::string terminated = hdf5::storable_text(text);
  if (H5Tis_variable_str(type_) > 0) {
    const char* const start = terminated.c_str();
    write(row, 1, static_cast<const void*>(&start));
  } else {
    terminated.resize(row_bytes_ - 1);
    put(row, std::as_bytes(std::span(terminated.c_str(), row_bytes_)));
  }
}

void Column::flush(std::uint64_t rows) {
  write_gathered();
  extend(rows);
}

void Column::extend(std::uint64_t rows) {
  if (rows <= extent_) return;
  hdf5::check(H5Dset_extent(dataset_, column_dimensions(rows, row_shape_).data()), "cannot extend {}", name_);
  extent_ = rows;
}

void Column::write(std::uint64_t first_row, std::size_t count, const void* data) {
  extend(first_row + count);
  const std::vector<hsize_t> size = column_dimensions(count, row_shape_);
  const std::vector<hsize_t> start = column_dimensions(first_row, std::vector<std::size_t>(row_shape_.size()));
  const hdf5::Handle source =
      hdf5::own(H5Screate_simple(static_cast<int>(size.size()), size.data(), nullptr), "cannot write {}", name_);
  const hdf5::Handle target = hdf5::own(H5Dget_space(dataset_), "cannot write {}", name_);
  hdf5::check(H5Sselect_hyperslab(target, H5S_SELECT_SET, start.data(), nullptr, size.data(), nullptr),
              "cannot write {}", name_);
  hdf5::check(H5Dwrite(dataset_, type_, source, target, small_conversions(), data), "cannot write {}", name_);
}

void Column::write_gathered() {
  if (gathered_.empty()) return;
  write(gathered_row_, gathered_.size() / row_bytes_, gathered_.data());
  gathered_.clear();
}

}  // namespace ringstream::nexus
