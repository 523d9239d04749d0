#include "storage/text/pattern_text.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "core/errors.hpp"

namespace ringstream {
namespace {

/// Every line of it is a comment, whatever line ends the text has.
void append_text_note(std::string& text, std::string_view name, std::string_view value) {
  text += fmt::format("# {}:", name);
  const bool several_lines = value.find_first_of("\r\n") != std::string_view::npos;
  while (!value.empty()) {
    const std::size_t end = std::min(value.find_first_of("\r\n"), value.size());
    if (end > 0) text += fmt::format("{} {}", several_lines ? "\n#  " : "", value.substr(0, end));
    value.remove_prefix(std::min(end + 1, value.size()));
  }
  text += '\n';
}

}  // namespace

TextFormat parse_text_format(std::string_view name) {
  for (const TextFormat format : {TextFormat::xy, TextFormat::xye, TextFormat::dat}) {
    if (name.substr(name.starts_with('.') ? 1 : 0) == name_of(format)) return format;
  }
  throw InputError("'{}' is not a text format; expected xy, xye or dat", name);
}

std::string_view name_of(TextFormat format) {
  if (format == TextFormat::dat) return "dat";
  return format == TextFormat::xy ? "xy" : "xye";
}

std::string format_pattern(const TextPattern& pattern, TextFormat format) {
  const bool with_errors = format == TextFormat::xye || (format == TextFormat::dat && !pattern.sigma.empty());
  const std::size_t bins = pattern.positions.size();
  if (pattern.intensity.size() != bins || (with_errors && pattern.sigma.size() != bins)) {
    throw Error("a pattern has {} intensities and {} errors, expected {}", pattern.intensity.size(),
                pattern.sigma.size(), bins);
  }

  std::string text;
  if (format == TextFormat::dat) {
    for (const auto& [name, value] : pattern.notes) append_text_note(text, name, value);
    text += fmt::format("# {} I{}\n", pattern.unit, with_errors ? " sigma" : "");
  }
  for (std::size_t bin = 0; bin < bins; ++bin) {
    if (!std::isfinite(pattern.intensity[bin])) continue;
    if (format == TextFormat::xye && (!std::isfinite(pattern.sigma[bin]) || pattern.sigma[bin] <= 0)) continue;
    // Nine digits give a float32 back exactly.
    fmt::format_to(std::back_inserter(text), "{:.9e} {:.8e}", pattern.positions[bin], pattern.intensity[bin]);
    if (with_errors) fmt::format_to(std::back_inserter(text), " {:.8e}", pattern.sigma[bin]);
    text += '\n';
  }
  return text;
}

}  // namespace ringstream
