#pragma once

#include "reduce/cpu/wave.hpp"

namespace ringstream::cpu {

/// Adds the spots of a wave of dense frames to `result`, whose `faults` end with that wave's.
void find_spots(const Plan& plan, const ValidValues& valid, const Wave& wave, Resources& resources,
                BatchResult& result);

}  // namespace ringstream::cpu
