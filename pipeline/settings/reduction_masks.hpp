#pragma once

#include "pipeline/settings/reduction_settings.hpp"
#include "reduce/recipe/request.hpp"

namespace ringstream {

/// One of "auto", "none", "masks" and "ud".
std::string_view read_flip(const SettingsTable& top);

/// Fills in the mask, and which way up it and the calibration are. The calibration must be loaded. Throws
/// `InputError`, also where they seem to be meant another way.
void load_masks(const SettingsTable& top, const ReductionInputs& inputs, ReductionRequest& request);

}  // namespace ringstream
