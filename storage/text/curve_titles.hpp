#pragma once

// What the words above a curve's numbers say of its columns.

#include <optional>
#include <string>
#include <string_view>

namespace ringstream {

struct CurveColumns {
  std::size_t position = 0;
  std::size_t intensity = 1;
  std::optional<std::size_t> sigma = 2;
  /// As the position's title names it; may be empty.
  std::string_view unit;
};

/// Nothing if the line is not the titles of rows that have `count` numbers. Throws `InputError` if it is, and leaves no
/// column for the intensity.
std::optional<CurveColumns> columns_titled_by(std::string_view line, std::size_t count);

/// pyFAI's name of the unit that a line begins with, as programs and people write it; may be empty.
std::string_view unit_of_curve_title(std::string_view line);

void replace_in_curve_text(std::string& text, std::string_view from, std::string_view to);

}  // namespace ringstream
