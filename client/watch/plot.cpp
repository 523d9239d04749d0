#include "client/watch/plot.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/image.hpp"

namespace ringstream::watch {
namespace {

constexpr double not_shown = std::numeric_limits<double>::quiet_NaN();

/// Part `index` of `parts` nearly equal ones; never empty unless `all` is.
template <typename Value>
std::span<const Value> share_of(std::span<const Value> all, std::size_t index, std::size_t parts) {
  if (all.empty()) return all;
  const std::size_t first = index * all.size() / parts;
  return all.subspan(first, std::max<std::size_t>(1, (index + 1) * all.size() / parts - first));
}

std::string plot_label(std::string_view text, std::string_view edge) {
  return styled(Style::dim, fmt::format("{:>{}} {}", text.substr(0, plot_margin - 2), plot_margin - 2, edge));
}

std::string braille(unsigned dots) {
  if (dots == 0) return " ";
  return {'\xe2', static_cast<char>(0xa0 | dots >> 6U), static_cast<char>(0x80 | (dots & 0x3fU))};
}

/// The dots of each character, two across and four down.
Image<std::uint8_t> trace_curve(std::span<const double> values, const Scale& scale, Shape size) {
  constexpr std::array<std::array<std::uint8_t, 2>, 4> dot_bits{{{1, 8}, {2, 16}, {4, 32}, {64, 128}}};
  Image<std::uint8_t> cells(size);
  const auto dot_row = [&](double fraction) {
    return static_cast<std::size_t>(std::lround((1 - fraction) * static_cast<double>(4 * size.rows - 1)));
  };
  double previous = not_shown;
  for (std::size_t x = 0; x < 2 * size.columns; ++x) {
    double low = previous;
    double high = previous;
    bool any = false;
    for (const double value : share_of(values, x, 2 * size.columns)) {
      previous = scale.fraction_of(value);
      low = std::fmin(low, previous);
      high = std::fmax(high, previous);
      any = any || !std::isnan(previous);
    }
    if (!any) continue;
    for (std::size_t y = dot_row(high); y <= dot_row(low); ++y) cells.at(y / 4, x / 2) |= dot_bits.at(y % 4).at(x % 2);
  }
  return cells;
}

/// The nearest of 1, 2 and 5 times a power of ten that is no smaller.
double round_step(double step) {
  const double decade = std::pow(10, std::floor(std::log10(step)));
  for (const double factor : {1, 2, 5}) {
    if (factor * decade >= step) return factor * decade;
  }
  return 10 * decade;
}

/// Round values if the centres are evenly spaced; else those that happen to lie at even distances.
std::vector<std::pair<std::size_t, double>> axis_marks(std::span<const double> centres, std::size_t width) {
  constexpr std::size_t spacing = 10;
  std::vector<std::pair<std::size_t, double>> marks;
  if (centres.size() < 2) return marks;
  const double bin = (centres.back() - centres.front()) / static_cast<double>(centres.size() - 1);
  const double length = bin * static_cast<double>(centres.size());
  const bool evenly_spaced = std::isnormal(length) && std::abs(centres[1] - centres[0] - bin) < 1e-3 * bin;
  if (!evenly_spaced) {
    for (std::size_t column = spacing / 2; column < width; column += spacing) {
      marks.emplace_back(column, share_of(centres, column, width).front());
    }
    return marks;
  }
  const double start = centres.front() - bin / 2;
  const double step = round_step(length * spacing / static_cast<double>(width));
  for (std::size_t index = 0; index < width; ++index) {
    const double value = (std::ceil(start / step) + static_cast<double>(index)) * step;
    const double column = std::max(0.0, (value - start) / length * static_cast<double>(width));
    if (!(column < static_cast<double>(width))) break;
    marks.emplace_back(static_cast<std::size_t>(column), value);
  }
  return marks;
}

/// The highest fraction in a cell of the map, or NaN.
double map_cell(std::span<const std::vector<double>> rows, std::size_t column, std::size_t width, const Scale& scale) {
  double most = not_shown;
  for (const std::vector<double>& row : rows) {
    for (const double value : share_of<double>(row, column, width)) most = std::fmax(most, value);
  }
  return scale.fraction_of(most);
}

/// From black through purple and orange to pale yellow, in the 256 colours that every terminal has.
int map_colour(double fraction) {
  constexpr std::array ramp{233, 17, 18, 54, 55, 91, 126, 161, 167, 202, 208, 214, 220, 227, 230};
  if (std::isnan(fraction)) return 16;
  return ramp.at(static_cast<std::size_t>(std::lround(fraction * (ramp.size() - 1))));
}

std::string_view map_shade(double fraction) {
  constexpr std::array shades{" ", "░", "▒", "▓", "█"};
  return std::isnan(fraction) ? " " : shades.at(static_cast<std::size_t>(std::lround(fraction * (shades.size() - 1))));
}

}  // namespace

double Scale::transformed(double value) const {
  const double result = logarithmic_ ? std::log10(value) : value;
  return std::isfinite(result) ? result : not_shown;
}

void Scale::follow(std::span<const double> values) {
  constexpr double shrinking = 0.05;
  double low = not_shown;
  double high = not_shown;
  for (const double value : values) {
    low = std::fmin(low, transformed(value));
    high = std::fmax(high, transformed(value));
  }
  if (std::isnan(low)) return;
  if (!logarithmic_) low = std::min(low, 0.0);
  if (high <= low) high = low + 1;
  low_ = fitted_ ? std::min(low, std::lerp(low_, low, shrinking)) : low;
  high_ = fitted_ ? std::max(high, std::lerp(high_, high, shrinking)) : high;
  fitted_ = true;
}

double Scale::fraction_of(double value) const {
  return std::clamp((transformed(value) - low_) / (high_ - low_), 0.0, 1.0);
}

double Scale::value_at(double fraction) const {
  const double value = std::lerp(low_, high_, fraction);
  return logarithmic_ ? std::pow(10, value) : value;
}

Lines draw_curve(std::span<const double> values, const Scale& scale, Shape size) {
  const Image<std::uint8_t> cells = trace_curve(values, scale, size);
  Lines lines;
  for (std::size_t row = 0; row < size.rows; ++row) {
    std::string dots;
    for (std::size_t column = 0; column < size.columns; ++column) dots += braille(cells.at(row, column));
    const std::size_t above_base = size.rows - 1 - row;
    const double fraction =
        static_cast<double>(above_base) / static_cast<double>(std::max<std::size_t>(1, size.rows - 1));
    const bool labelled = row == 0 || (above_base % 4 == 0 && row > 1);
    lines.push_back(
        (labelled ? plot_label(fmt::format("{:.3g}", scale.value_at(fraction)), "┤") : plot_label("", "│")) +
        styled(Style::curve, dots));
  }
  return lines;
}

Lines draw_axis(std::span<const double> centres, std::size_t width) {
  std::vector<bool> marked(width);
  std::string numbers;
  for (const auto& [column, value] : axis_marks(centres, width)) {
    marked[column] = true;
    const std::string number = fmt::format("{:.4g}", value + 0.0);
    const std::size_t start = plot_margin + column - number.size() / 2;
    if (start <= numbers.size() || start + number.size() > plot_margin + width) continue;
    numbers.resize(start, ' ');
    numbers += number;
  }
  std::string ruler;
  for (const bool mark : marked) ruler += mark ? "┬" : "─";
  return {plot_label("", "└") + styled(Style::dim, ruler), styled(Style::dim, numbers)};
}

Lines draw_map(std::span<const std::vector<double>> rows, const Scale& scale, Shape size, std::string_view top_label,
               std::string_view bottom_label) {
  const bool coloured = use_colour();
  Lines lines;
  for (std::size_t row = 0; row < size.rows; ++row) {
    std::string line = plot_label(row == 0 ? top_label : (row + 1 == size.rows ? bottom_label : ""), "│");
    std::pair<int, int> current;
    for (std::size_t column = 0; column < size.columns; ++column) {
      const double upper = map_cell(share_of(rows, 2 * row, 2 * size.rows), column, size.columns, scale);
      const double lower = map_cell(share_of(rows, 2 * row + 1, 2 * size.rows), column, size.columns, scale);
      if (const std::pair colours(map_colour(upper), map_colour(lower)); coloured && colours != current) {
        line += fmt::format("\x1b[38;5;{};48;5;{}m", colours.first, colours.second);
        current = colours;
      }
      line += coloured ? "▀" : map_shade(std::fmax(upper, lower));
    }
    lines.push_back(coloured ? line + "\x1b[0m" : line);
  }
  return lines;
}

}  // namespace ringstream::watch
