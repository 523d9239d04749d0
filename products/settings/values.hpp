#pragma once

// The forms of value that only reductions have. Each throws `InputError`, naming the key.

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "reduce/geometry/binning.hpp"
#include "settings/table.hpp"

namespace ringstream {

/// Far above any real reduction, and low enough that products of two stay small.
inline constexpr std::int64_t most_axis_bins = 1'000'000;

/// Whether the key is set, and not to `false` or "none".
bool is_switched_on(const SettingsTable& table, std::string_view key);

/// A list, or one text with any of `separators` between the numbers. A window's unit is passed over.
std::vector<double> read_numbers(const SettingsTable& table, std::string_view key, std::string_view separators,
                                 std::string_view expected);

/// The unit that a window ends in, if it does.
std::optional<std::string> read_window_unit(const SettingsTable& table, std::string_view key);

/// "1:20" or [1, 20]; nothing if it is not switched on.
std::optional<Range> read_range(const SettingsTable& table, std::string_view key);
/// The same in degrees, where the second may be the lower.
std::optional<Range> read_sector(const SettingsTable& table, std::string_view key);
/// "500x36" or [500, 36].
std::array<std::size_t, 2> read_bin_counts(const SettingsTable& table, std::string_view key, std::string_view expected);
/// One of pyFAI's radial units.
std::optional<std::string> read_radial_unit(const SettingsTable& table, std::string_view key);

/// Throws unless `name` is safe in a topic, a URL and an HDF5 path.
void check_output_name(std::string_view name, std::string_view where);

}  // namespace ringstream
