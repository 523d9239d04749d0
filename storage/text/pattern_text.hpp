#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ringstream {

enum class TextFormat : std::uint8_t {
  xy,   ///< Position and intensity, with no header, since programs disagree on what marks a comment.
  xye,  ///< The same with the standard error.
  dat,  ///< A header of lines that start with `#`, then either.
};

/// "xy", with or without a dot before it. Throws `InputError`.
TextFormat parse_text_format(std::string_view name);
std::string_view name_of(TextFormat format);

/// One 1D pattern.
struct TextPattern {
  /// The axis's, as pyFAI names it.
  std::string unit;
  std::span<const double> positions;
  std::span<const float> intensity;
  /// Empty if there are no errors.
  std::span<const float> sigma;
  /// Names and values for the header. A value may have several lines.
  std::vector<std::pair<std::string, std::string>> notes;
};

/// Bins without a finite intensity are left out: refinement programs cannot read NaN, and would fit a zero. In `xye`
/// so are bins whose error is not positive, which would get an infinite weight.
std::string format_pattern(const TextPattern& pattern, TextFormat format);

}  // namespace ringstream
