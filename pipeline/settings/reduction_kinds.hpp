#pragma once

// Reads each kind of reduction, and writes to `record` the settings that would give it again.

#include <cstdint>
#include <string>

#include "pipeline/settings/reduction_files.hpp"
#include "pipeline/settings/reduction_layers.hpp"

namespace ringstream {

enum class ReductionKind : std::uint8_t { pattern, cake, profile, map, peak, regions, statistics };

/// The reduction's own radial unit, or the one it inherits.
std::string unit_of_reduction(ReductionLayers& layers);

/// Fills in `binning` and `window_unit`. `default_split` is a filter's own, which wins over an inherited one.
void read_binning(ReductionKind kind, std::optional<Split> default_split, ReductionLayers& layers,
                  SettingsRecord& record, BinnedRequest& request);

/// For every kind but `regions` and `statistics`.
BinnedRequest read_binned(ReductionKind kind, ReductionLayers& layers, ReductionFiles& files, SettingsRecord& record);

RegionsRequest read_regions(ReductionLayers& layers, SettingsRecord& record);

}  // namespace ringstream
