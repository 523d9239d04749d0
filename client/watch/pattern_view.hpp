#pragma once

#include <deque>
#include <optional>

#include "client/watch/plot.hpp"
#include "protocol/published.hpp"

namespace ringstream::watch {

/// The newest frame of a reduction: a curve above its recent history, a map, or a table of numbers.
class PatternView {
 public:
  explicit PatternView(bool logarithmic) : logarithmic_(logarithmic) {}

  void take(const Patterns& patterns);
  /// Raises the history's newest row to the highest value of each bin in these frames.
  void remember(const Patterns& patterns);

  [[nodiscard]] const Patterns& patterns() const { return patterns_; }
  [[nodiscard]] bool is_curve() const { return dimensions_ == 1; }
  [[nodiscard]] std::optional<std::uint64_t> frame() const { return frame_; }
  /// Where a curve is highest, as "20.11 q_nm^-1"; empty for anything else.
  [[nodiscard]] std::string peak() const;

  [[nodiscard]] Lines draw(Shape size) const;

 private:
  [[nodiscard]] Lines draw_numbers() const;
  [[nodiscard]] Lines draw_curve_and_history(Shape size) const;
  [[nodiscard]] Lines draw_2d(Shape size) const;
  /// The array that gives the centres along a dimension of the intensity, counted from the last.
  [[nodiscard]] const Array* axis(std::size_t from_last) const;
  [[nodiscard]] std::vector<double> axis_values(std::size_t from_last) const;
  [[nodiscard]] std::string axis_title(std::size_t from_last) const;

  bool logarithmic_;
  Patterns patterns_;
  std::size_t row_ = 0;
  std::optional<std::uint64_t> frame_;
  /// Of one frame's intensity; 0 if there is none to draw.
  std::size_t dimensions_ = 0;
  std::vector<double> newest_;
  /// Newest first.
  std::deque<std::vector<double>> history_;
  Scale curve_scale_{logarithmic_};
  Scale colour_scale_{true};
};

}  // namespace ringstream::watch
