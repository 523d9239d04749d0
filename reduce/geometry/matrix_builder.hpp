#pragma once

#include <cstdint>
#include <functional>
#include <memory>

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
  void set(std::size_t ahead, std::size_t to_bin, double share) const {
    bin[entry + ahead] = static_cast<std::uint32_t>(to_bin);
    weight[entry + ahead] = static_cast<float>(share);
  }
};

/// Finds the entries of whole rows, for one thread.
class RowSplitter {
 public:
  virtual ~RowSplitter() = default;

  virtual std::size_t count(std::size_t row) = 0;
  virtual void write(std::size_t row, MatrixCursor cursor) = 0;
};

/// Counts every row's entries, then writes them in place: nothing is copied, and nothing is allocated for a matrix
/// that is too large, which is an `InputError`.
SparseMatrix build_matrix(Shape frame, std::size_t bins, ThreadPool& pool,
                          const std::function<std::unique_ptr<RowSplitter>()>& make_splitter);

/// Is called with a column, and the empty shares to fill.
using PixelSplitter = std::function<void(std::size_t column, Shares& shares)>;

/// The same, a pixel at a time.
SparseMatrix build_matrix_from_shares(const Mask& mask, std::size_t bins, ThreadPool& pool,
                                      const std::function<PixelSplitter(std::size_t row)>& splitter_of);

}  // namespace ringstream
