#pragma once

// A window is a setting whose numbers lie on the radial axis: `range`, `edges`, `peak`, `ring`, `qip_range` and
// `qoop_range`. It may end in its unit, as in [1, 5, "q_A^-1"] or "1:5 q_A^-1". That is how it keeps its meaning when
// a later layer of settings changes `unit`.

#include <nlohmann/json_fwd.hpp>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ringstream {

inline constexpr std::string_view default_radial_unit = "q_nm^-1";

bool is_window_key(std::string_view key);

/// Takes the unit off the end of a window's words, if they have one.
std::optional<std::string> take_window_unit(std::vector<std::string>& words);

/// The unit of the window `key` if it names none. It stands in the table of `reduction`, or at the top level if that
/// is empty. `unstated` holds where `settings` give no unit.
std::string unit_around_window(const nlohmann::json& settings, const std::string& reduction, std::string_view key,
                               std::string_view unstated = default_radial_unit);

/// `layer` with each window ending in the unit that it has under `settings`.
nlohmann::json with_window_units(nlohmann::json layer, const nlohmann::json& settings,
                                 std::string_view unstated = default_radial_unit);

/// For showing: only a window in another unit than `settings` give it still names one.
nlohmann::json without_plain_window_units(nlohmann::json layer, const nlohmann::json& settings);

}  // namespace ringstream
