#pragma once

#include <span>
#include <vector>

#include "client/watch/terminal.hpp"

namespace ringstream::watch {

/// The characters to the left of every plot, for its labels.
inline constexpr std::size_t plot_margin = 10;

/// Maps values to 0 to 1.
class Scale {
 public:
  explicit Scale(bool logarithmic) : logarithmic_(logarithmic) {}

  /// Grows at once to hold the values and shrinks slowly, so that noise does not shake the picture.
  void follow(std::span<const double> values);

  /// NaN for a value that cannot be shown.
  [[nodiscard]] double fraction_of(double value) const;
  [[nodiscard]] double value_at(double fraction) const;

 private:
  [[nodiscard]] double transformed(double value) const;

  bool logarithmic_;
  bool fitted_ = false;
  double low_ = 0;
  double high_ = 1;
};

// Sizes are in characters, without the margin. Where values share a dot or a cell, no peak is averaged away.

/// A curve in Braille dots, broken where it is NaN, with labels on the left.
Lines draw_curve(std::span<const double> values, const Scale& scale, Shape size);

/// A ruler, and under it the values at its marks.
Lines draw_axis(std::span<const double> centres, std::size_t width);

/// Two rows of colours a line, the first at the top, with the two labels beside the first and last line.
Lines draw_map(std::span<const std::vector<double>> rows, const Scale& scale, Shape size, std::string_view top_label,
               std::string_view bottom_label);

}  // namespace ringstream::watch
