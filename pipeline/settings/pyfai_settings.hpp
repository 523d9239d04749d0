#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <string_view>

#include "pipeline/settings/reduction_settings.hpp"
#include "reduce/recipe/request.hpp"

namespace ringstream {

/// The key under which the calibration's own mask joins the settings, since it is added to the user's.
inline constexpr std::string_view poni_mask_key = "poni_mask";

/// pyFAI's JSON may hold its integration settings beside the calibration. Returns `settings` over those, and notes
/// them in `request`, whose calibration must be loaded. Throws `InputError` for one that cannot be followed.
SettingsTable over_pyfai_settings(const SettingsTable& settings, const ReductionInputs& inputs,
                                  ReductionRequest& request);

}  // namespace ringstream
