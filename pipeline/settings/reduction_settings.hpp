#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "core/image.hpp"
#include "reduce/recipe/recipe.hpp"
#include "settings/table.hpp"

namespace ringstream {

/// The settings that decide the numbers: calibration, masks, corrections and reductions.
std::span<const SettingKey> reduction_keys();

/// What a caller holds in memory. Each stands in for the top-level key of its name, which must then not be set;
/// only `mask` is combined with the masks that the settings name.
struct ReductionInputs {
  std::optional<std::string> poni_text;
  /// Non-zero means masked.
  std::optional<Image<double>> mask;
  std::optional<Image<double>> flat;
  std::optional<Image<double>> dark;
  /// Sees the key and the location of each file that a pyFAI JSON names, before it is read. May throw.
  std::function<void(std::string_view, const std::string&)> check_poni_file;
};

/// Checks them and loads the files that they name. Throws `InputError`.
std::shared_ptr<const ReductionRequest> read_reduction_request(const SettingsTable& given,
                                                               const ReductionInputs& inputs = {});

}  // namespace ringstream
