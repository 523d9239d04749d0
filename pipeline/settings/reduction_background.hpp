#pragma once

#include <optional>

#include "pipeline/settings/reduction_layers.hpp"
#include "reduce/recipe/request.hpp"

namespace ringstream {

/// The background of `request`, whose corrections must be filled in. Throws `InputError`, also if the file's header
/// says that it was normalized in another way.
std::optional<Background> read_background(const BinnedRequest& request, ReductionLayers& layers,
                                          SettingsRecord& record);

}  // namespace ringstream
