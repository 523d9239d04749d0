#pragma once

// The radius of gyration from the start of a scattering curve. docs/reference/fits.md describes the method.

#include <array>
#include <cmath>
#include <optional>
#include <string_view>
#include <vector>

#include "products/fitting/points.hpp"

namespace ringstream::solution {

/// The numbers are published.
enum class GuinierFailure : std::uint8_t { none, no_data, no_signal, no_range, too_noisy, levels_off };

/// To follow "since".
std::string_view reason_for(GuinierFailure failure);

struct GuinierResult {
  double rg = NAN;
  double rg_sigma = NAN;
  double i0 = NAN;
  double i0_sigma = NAN;
  double q_min = NAN;
  double q_max = NAN;
  double quality = 0;
  GuinierFailure failure = GuinierFailure::none;
};

/// The mean and the variance of q² over a bin's pixels.
struct BinSpread {
  double square = 0;
  double variance = 0;
};

/// It keeps only memory from one curve to the next.
class GuinierFitter {
 public:
  /// The x of the points is q, and rises. The range is looked for among those from `first` up to `end`.
  /// `spreads` has one for each point, or none if they are not known.
  GuinierResult fit(fitting::Points& points, std::span<const BinSpread> spreads, std::size_t first, std::size_t end);

 private:
  using Vector = std::array<double, 3>;
  using Matrix = std::array<Vector, 3>;

  /// I = i0 · exp(−t / 3 + bend · t²), with t = q² · square. The result has no bend. The search for the range allows
  /// one, so as not to take a particle's own shape for stray light or aggregates.
  struct Law {
    double i0 = 0;
    double square = 0;
    double bend = 0;

    /// Its mean over a bin.
    [[nodiscard]] double at(BinSpread bin) const;
    /// By the logarithms of the first two, and by the last.
    [[nodiscard]] Vector slopes(BinSpread bin, double value) const;
  };

  enum class Form : std::uint8_t { bent, straight };

  /// A mean, and its sigma.
  struct Level {
    double value = 0;
    double sigma = 0;
  };

  void measure_noise();
  /// By how many sigmas the curve falls; 0 if it does not.
  double guess(std::size_t limit);
  bool settle(std::size_t limit);
  bool straighten(std::size_t limit);
  bool fit_up_to(double q, std::size_t limit, Form form = Form::bent);
  void weigh();
  bool refine(double usual_bend, double bend_sigma);
  /// How many of the range's first points are off the law together; 0 if it holds.
  [[nodiscard]] std::size_t straying_points() const;
  /// The curve over I(0), between two values of q·Rg; nothing if it has no points there.
  [[nodiscard]] std::optional<Level> height(double from, double to) const;
  /// By what part the points from `first` up to the range lie surely above the law.
  [[nodiscard]] double upturn(std::size_t first) const;
  /// The part of the quality that rests on the bent law.
  [[nodiscard]] double smoothness(std::size_t first) const;
  /// Both are of the bent law.
  [[nodiscard]] GuinierResult result(double smoothness, double bend) const;
  /// What the variances are multiplied by: 1, unless the `misfit` contradicts them.
  [[nodiscard]] double scale_of_errors() const;
  [[nodiscard]] double misfit() const;
  [[nodiscard]] double variance_of(std::size_t point) const;
  [[nodiscard]] BinSpread bin_of(std::size_t point) const;

  fitting::Points* points_ = nullptr;
  std::span<const BinSpread> spreads_;
  /// What the points' variances are to be multiplied by.
  double noise_ = 1;
  /// How many times more a long sum of points varies than if they were independent.
  double sharing_ = 1;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  /// The points between those that are not absent.
  std::size_t used_ = 0;
  bool is_noisy_ = false;
  Law law_;
  /// Of the normal equations.
  Matrix inverse_{};
  /// By point: the law's value, and what its squared residual is multiplied by.
  std::vector<double> model_;
  std::vector<double> weights_;
  std::vector<double> scratch_;
};

}  // namespace ringstream::solution
