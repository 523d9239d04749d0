#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/buffer.hpp"
#include "core/data_type.hpp"
#include "storage/hdf5/library.hpp"

namespace ringstream::nexus {

/// A dataset that grows by rows. Rows may come in any order; consecutive ones are gathered into whole chunks.
/// `chunk_rows` is an upper limit, which wide rows lower.
class Column {
 public:
  /// A row that was never put reads as NaN, or for integers as the value farthest from zero.
  Column(hdf5::Id parent, const std::string& name, DataType type, std::vector<std::size_t> row_shape,
         std::size_t chunk_rows);
  /// Text of up to `width` bytes, or of any length if that is 0. A row that was never put is empty.
  static Column of_text(hdf5::Id parent, const std::string& name, std::size_t width, std::size_t chunk_rows);

  [[nodiscard]] hdf5::Id dataset() const { return dataset_; }
  [[nodiscard]] std::size_t row_bytes() const { return row_bytes_; }

  /// `rows` holds whole rows.
  void put(std::uint64_t first_row, Bytes rows);
  template <typename T>
  void put_number(std::uint64_t row, T value) {
    put(row, std::as_bytes(std::span(&value, 1)));
  }
  void put_text(std::uint64_t row, std::string_view text);

  /// Hands what was gathered to HDF5, and makes the dataset at least this long.
  void flush(std::uint64_t rows);

 private:
  Column(hdf5::Id parent, std::string name, hdf5::Handle type, std::vector<std::size_t> row_shape,
         std::size_t chunk_rows, Bytes fill);

  void extend(std::uint64_t rows);
  void write(std::uint64_t first_row, std::size_t count, const void* data);
  void write_gathered();

  std::string name_;
  hdf5::Handle type_;
  std::vector<std::size_t> row_shape_;
  std::size_t row_bytes_ = 0;
  std::size_t chunk_rows_ = 0;
  hdf5::Handle dataset_;
  std::uint64_t extent_ = 0;
  std::uint64_t gathered_row_ = 0;
  std::vector<std::byte> gathered_;
};

}  // namespace ringstream::nexus
