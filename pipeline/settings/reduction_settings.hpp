#pragma once

#include <memory>
#include <span>

#include "pipeline/settings/table.hpp"
#include "reduce/recipe/recipe.hpp"

namespace ringstream {

/// The settings that decide the numbers: calibration, masks, corrections and reductions.
std::span<const SettingKey> reduction_keys();

/// Checks them and loads the files that they name. Throws `InputError`.
std::shared_ptr<const ReductionRequest> read_reduction_request(const SettingsTable& settings);

}  // namespace ringstream
