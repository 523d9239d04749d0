#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "products/fitting/kernels.hpp"
#include "products/fitting/peak_model.hpp"

namespace ringstream::fitting {

/// Why a peak has no values. The numbers are published.
enum class PeakStatus : std::uint8_t {
  found,
  no_data,
  no_peak,
  not_converged,
  at_edge,
  too_narrow,
  too_wide,
  unresolved
};
/// To follow "since".
std::string_view reason_for(PeakStatus status);

struct FittedPeak {
  PseudoVoigt value;
  PseudoVoigt sigma;
  PeakStatus status = PeakStatus::no_peak;
};

struct PeakFit {
  [[nodiscard]] std::size_t found() const;
  /// Clearly so, of the same points.
  [[nodiscard]] bool is_better_than(const PeakFit& other) const;

  /// By rising centre. Those that are not there at all are left out.
  std::vector<FittedPeak> peaks;
  /// Of those.
  PeakStatus of_others = PeakStatus::no_peak;
  /// The polynomial's coefficients, from the constant up.
  std::array<double, 6> baseline{};
  double chi2 = NAN;
  double freedom = 0;
};

/// Finds peaks and fits them. It keeps only its memory from one fit to the next.
class PeakFitter {
 public:
  struct Task {
    std::size_t peaks = 1;
    PeakShape shape = PeakShape::pseudo_voigt;
    std::size_t baseline_terms = 2;
    /// Where to begin. The areas do not count, and a width of 0 is unknown.
    std::span<const PseudoVoigt> expected;
    /// What those gave before. If they now fit much worse, it also searches afresh.
    double expected_chi2 = HUGE_VAL;
  };

  /// The points' positions rise, and are of the order of 1.
  void fit(const Task& task, Points& points, PeakFit& result);

 private:
  struct Bump {
    PseudoVoigt peak;
    double significance = 0;
  };

  struct Suspect {
    std::size_t index = 0;
    PeakStatus why = PeakStatus::no_peak;
    bool may_stay = false;
  };

  [[nodiscard]] std::size_t peak_count() const { return (parameters_.size() - model_.terms) / 4; }
  [[nodiscard]] PseudoVoigt peak(std::size_t index) const;
  void add_peak(PseudoVoigt peak);
  void remove_peak(std::size_t index);

  void start_with_baseline();
  void start_with(std::span<const PseudoVoigt> expected);
  bool improve(LeastSquares::Effort effort);
  /// The clearest in the residuals, whose centre lies between the two.
  [[nodiscard]] Bump find_bump(double low, double high);
  bool add_missing_peaks(std::size_t wanted);
  /// Keeps the best of the present fit, and of those in which that peak of `before_` is two.
  void try_as_two(std::size_t blend);
  /// Gets out of a wrong minimum by way of one peak too many. Whether that has helped.
  bool exchange_a_peak(std::size_t wanted);
  void finish(bool converged, PeakFit& result);
  [[nodiscard]] std::optional<Suspect> least_real_peak();
  /// For the peak whose parameters begin `at`, and whose eta has ended at 0 or 1.
  void widen_for_limit_of_eta(std::size_t at, PseudoVoigt& sigma);
  [[nodiscard]] PeakStatus status_of(const FittedPeak& fitted) const;

  Points* points_ = nullptr;
  PeaksOnBaseline model_;
  LeastSquares solver_;
  std::vector<double> parameters_, before_, best_, sigmas_, sums_;
  std::vector<std::size_t> chosen_;
  std::vector<PseudoVoigt> starts_;
  PeakFit afresh_;
};

}  // namespace ringstream::fitting
