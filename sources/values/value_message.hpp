#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/series_header.hpp"

namespace ringstream {

/// Numbers from the rest of the beamline, as docs/reference/values.md lays the message out.
struct ValueMessage {
  static constexpr std::size_t most_bytes = std::size_t{1} << 20U;

  /// The detector's number. Without one they are for the running series, or else the next.
  std::optional<std::uint64_t> series;
  /// They are for the next series, even if one is running.
  bool for_next_series = false;
  /// Without one they are standing values: one for each name, of which NaN ends it.
  std::optional<std::uint64_t> frame;
  /// For consecutive frames, or for the `times`.
  std::map<std::string, std::vector<double>> values;
  /// In seconds since 1970. If there are any, they are samples of logs, and there is no `frame`.
  std::vector<double> times;
  ValueUnits units;
};

/// 1 to 64 printable ASCII characters, without a space or a slash.
bool is_value_name(std::string_view name);

/// Throws `InputError`.
ValueMessage parse_value_message(std::string_view text);

/// The numbers in an image's user data: those of its object `values`, or else its own. Anything else is not for us.
/// Adds its object `units` to those that are given.
std::map<std::string, double> values_in_user_data(std::string_view json, ValueUnits* units = nullptr);

}  // namespace ringstream
