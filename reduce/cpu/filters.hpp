#pragma once

#include <vector>

#include "reduce/engine/bin_moments.hpp"
#include "reduce/engine/plan.hpp"

namespace ringstream::cpu {

/// One bin of a non-linear integration, from its valid samples in order of visiting. May remove samples.
BinSums reduce_samples(const Integration& integration, std::vector<Sample>& samples);

}  // namespace ringstream::cpu
