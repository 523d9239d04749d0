#include "reduce/geometry/matrix_builder.hpp"

#include <atomic>
#include <numeric>

#include "core/errors.hpp"
#include "core/stop_scope.hpp"
#include "reduce/engine/plan_memory.hpp"
#include "reduce/geometry/large_arrays.hpp"

namespace ringstream {
namespace {

class PixelByPixelSplitter final : public RowSplitter {
 public:
  PixelByPixelSplitter(const Mask& mask, const std::function<PixelSplitter(std::size_t)>& splitter_of)
      : mask_(mask), splitter_of_(splitter_of) {}

  std::size_t count(std::size_t row) override {
    std::size_t entries = 0;
    walk(row, [&](std::size_t) { entries += shares_.size(); });
    return entries;
  }

  void write(std::size_t row, MatrixCursor cursor) override {
    walk(row, [&](std::size_t column) {
      cursor.start_pixel(column);
      for (const Share& share : shares_) {
        cursor.set(0, share.bin, share.weight);
        ++cursor.entry;
      }
    });
  }

 private:
  template <typename Take>
  void walk(std::size_t row, Take take) {
    const PixelSplitter split = splitter_of_(row);
    for (std::size_t column = 0; column < mask_.shape.columns; ++column) {
      shares_.clear();
      if (mask_.at(row, column) == 0) split(column, shares_);
      take(column);
    }
  }

  const Mask& mask_;
  const std::function<PixelSplitter(std::size_t)>& splitter_of_;
  Shares shares_;
};

}  // namespace

SparseMatrix build_matrix_from_shares(const Mask& mask, std::size_t bins, ThreadPool& pool,
                                      const std::function<PixelSplitter(std::size_t row)>& splitter_of) {
  return build_matrix(mask.shape, bins, pool,
                      [&] { return std::make_unique<PixelByPixelSplitter>(mask, splitter_of); });
}

SparseMatrix build_matrix(Shape frame, std::size_t bins, ThreadPool& pool,
                          const std::function<std::unique_ptr<RowSplitter>()>& make_splitter) {
  std::vector<std::size_t> row_start(frame.rows + 1);
  std::atomic<std::size_t> entries = 0;
  for_each_band(frame.rows, pool, [&](std::size_t first, std::size_t end) {
    const auto splitter = make_splitter();
    for (std::size_t row = first; row < end && entries <= max_matrix_entries; ++row) {
      StopScope::check();
      row_start[row + 1] = splitter->count(row);
      entries += row_start[row + 1];
    }
  });
  if (entries > max_matrix_entries) {
    throw InputError(
        "splitting {} into {} bins takes more than the {} weights allowed: use fewer bins, a wider range or no "
        "splitting",
        to_string(frame), bins, max_matrix_entries);
  }
  require_memory_for_matrix(bins, entries);
  std::partial_sum(row_start.begin(), row_start.end(), row_start.begin());

  SparseMatrix matrix{.bins = bins};
  // A vector is cleared by one thread, so at least clear the three at once.
  pool.for_each(3, [&](std::size_t array) {
    if (array == 0) matrix.bin = large_vector<std::uint32_t>(entries, pool);
    if (array == 1) matrix.weight = large_vector<float>(entries, pool);
    if (array == 2) matrix.first = large_vector<std::uint32_t>(frame.pixels() + 1, pool);
  });
  for_each_band(frame.rows, pool, [&](std::size_t first, std::size_t end) {
    const auto splitter = make_splitter();
    for (std::size_t row = first; row < end; ++row) {
      StopScope::check();
      splitter->write(row, {.first = &matrix.first[row * frame.columns],
                            .bin = matrix.bin.data(),
                            .weight = matrix.weight.data(),
                            .entry = static_cast<std::uint32_t>(row_start[row])});
    }
  });
  matrix.first.back() = static_cast<std::uint32_t>(entries);
  return matrix;
}

}  // namespace ringstream
