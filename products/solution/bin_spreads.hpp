#pragma once

#include "products/product.hpp"
#include "products/solution/guinier_fit.hpp"

namespace ringstream::solution {

/// Where the pixels lie in each bin of the pattern that `reader` reads, with q in nm⁻¹. Near the beam they are few and
/// uneven, so a bin's centre does not stand for them. Empty unless they are one fixed detector's, and are averaged.
std::vector<BinSpread> spreads_of_bins(const Reduction& reader, GraphBuilder& graph);

}  // namespace ringstream::solution
