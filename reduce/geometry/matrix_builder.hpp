#pragma once

#include <cstdint>
#include <functional>

#include "core/image.hpp"
#include "core/thread_pool.hpp"
#include "reduce/engine/sparse_matrix.hpp"
#include "reduce/geometry/ruler.hpp"

namespace ringstream {

/// Writes the entries of one row of pixels.
struct MatrixCursor {
  /// Of the row's first pixel.
  std::uint32_t* first = nullptr;
  std::uint32_t* bin = nullptr;
  float* weight = nullptr;
  std::uint32_t entry = 0;

  /// For every pixel, masked or not, before its entries.
  void start_pixel(std::size_t column) const { first[column] = entry; }
  void add(std::size_t to_bin, double share) {
    bin[entry] = static_cast<std::uint32_t>(to_bin);
    weight[entry++] = static_cast<float>(share);
  }
};

/// Counts every row's entries, then writes them in place: nothing is copied, and nothing is allocated for a matrix
/// that is too large, which is an `InputError`.
SparseMatrix build_matrix(Shape frame, std::size_t bins, ThreadPool& pool,
                          const std::function<std::size_t(std::size_t row)>& count_row,
                          const std::function<void(std::size_t row, MatrixCursor)>& write_row);

/// The same, given `splitter_of(row)`, whose result is called with a column and the empty shares to fill.
template <typename SplitterOf>
SparseMatrix build_matrix_from_shares(const Mask& mask, std::size_t bins, ThreadPool& pool, SplitterOf splitter_of) {
  const auto walk = [&](std::size_t row, const std::function<void(std::size_t, const Shares&)>& take) {
    auto split = splitter_of(row);
    Shares shares;
    for (std::size_t column = 0; column < mask.shape.columns; ++column) {
      shares.clear();
      if (mask.at(row, column) == 0) split(column, shares);
      take(column, shares);
    }
  };
  const auto count_row = [&](std::size_t row) {
    std::size_t count = 0;
    walk(row, [&](std::size_t, const Shares& shares) { count += shares.size(); });
    return count;
  };
  return build_matrix(mask.shape, bins, pool, count_row, [&](std::size_t row, MatrixCursor cursor) {
    walk(row, [&](std::size_t column, const Shares& shares) {
      cursor.start_pixel(column);
      for (const Share& share : shares) cursor.add(share.bin, share.weight);
    });
  });
}

}  // namespace ringstream
