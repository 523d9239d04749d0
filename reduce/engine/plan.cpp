#include "reduce/engine/plan.hpp"

#include <numeric>

#include "core/stop_scope.hpp"

namespace ringstream {

BinMajorMatrix by_bin(const SparseMatrix& matrix, const Plan& plan) {
  const auto for_each_entry = [&](auto&& visit) {
    const auto [rows, columns] = plan.shape;
    for (std::size_t step = 0; step < rows; ++step) {
      StopScope::check();
      const std::size_t row = plan.rows_reversed ? rows - 1 - step : step;
      for (std::size_t pixel = row * columns; pixel < (row + 1) * columns; ++pixel) {
        if (plan.mask.values[pixel] != 0) continue;
        for (std::uint32_t entry = matrix.first[pixel]; entry < matrix.first[pixel + 1]; ++entry) {
          if (matrix.weight[entry] != 0) visit(pixel, matrix.bin[entry], matrix.weight[entry]);
        }
      }
    }
  };

  BinMajorMatrix result;
  result.first.assign(matrix.bins + 1, 0);
  for_each_entry([&](std::size_t /*pixel*/, std::uint32_t bin, float /*weight*/) { ++result.first[bin + 1]; });
  std::partial_sum(result.first.begin(), result.first.end(), result.first.begin());
  result.pixel.resize(result.first.back());
  result.weight.resize(result.first.back());
  std::vector<std::uint32_t> next = result.first;
  for_each_entry([&](std::size_t pixel, std::uint32_t bin, float weight) {
    result.pixel[next[bin]] = static_cast<std::uint32_t>(pixel);
    result.weight[next[bin]++] = weight;
  });
  return result;
}

}  // namespace ringstream
