#pragma once

#include <cstdint>
#include <vector>

#include "core/shape.hpp"

namespace ringstream {

/// Weights from pixels to bins, pixel after pixel. Weights are finite; a pixel may name a bin more than once.
struct SparseMatrix {
  std::size_t bins = 0;
  /// Pixel p has the entries from `first[p]` up to `first[p + 1]`.
  std::vector<std::uint32_t> first;
  std::vector<std::uint32_t> bin;
  std::vector<float> weight;
};

/// The same weights, bin after bin.
struct BinMajorMatrix {
  /// Bin b has the entries from `first[b]` up to `first[b + 1]`.
  std::vector<std::uint32_t> first;
  std::vector<std::uint32_t> pixel;
  std::vector<float> weight;
};

}  // namespace ringstream
