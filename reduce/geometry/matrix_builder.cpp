#include "reduce/geometry/matrix_builder.hpp"

#include <atomic>
#include <numeric>

#include "core/errors.hpp"
#include "reduce/geometry/large_arrays.hpp"

namespace ringstream {

SparseMatrix build_matrix(Shape frame, std::size_t bins, ThreadPool& pool,
                          const std::function<std::size_t(std::size_t row)>& count_row,
                          const std::function<void(std::size_t row, MatrixCursor)>& write_row) {
  std::vector<std::size_t> row_start(frame.rows + 1);
  std::atomic<std::size_t> entries = 0;
  for_each_band(frame.rows, pool, [&](std::size_t first, std::size_t end) {
    for (std::size_t row = first; row < end && entries <= max_matrix_entries; ++row) {
      row_start[row + 1] = count_row(row);
      entries += row_start[row + 1];
    }
  });
  if (entries > max_matrix_entries) {
    throw InputError(
        "splitting {} into {} bins takes more than the {} weights allowed: use fewer bins, a wider range or no "
        "splitting",
        to_string(frame), bins, max_matrix_entries);
  }
  std::partial_sum(row_start.begin(), row_start.end(), row_start.begin());

  SparseMatrix matrix{.bins = bins};
  // A vector is cleared by one thread, so at least clear the three at once.
  pool.for_each(3, [&](std::size_t array) {
    if (array == 0) matrix.bin = large_vector<std::uint32_t>(entries, pool);
    if (array == 1) matrix.weight = large_vector<float>(entries, pool);
    if (array == 2) matrix.first = large_vector<std::uint32_t>(frame.pixels() + 1, pool);
  });
  for_each_band(frame.rows, pool, [&](std::size_t first, std::size_t end) {
    for (std::size_t row = first; row < end; ++row) {
      write_row(row, {.first = &matrix.first[row * frame.columns],
                      .bin = matrix.bin.data(),
                      .weight = matrix.weight.data(),
                      .entry = static_cast<std::uint32_t>(row_start[row])});
    }
  });
  matrix.first.back() = static_cast<std::uint32_t>(entries);
  return matrix;
}

}  // namespace ringstream
