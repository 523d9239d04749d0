#pragma once

#include <cstdint>

#include "products/crystal/banded_squares.hpp"
#include "products/crystal/consensus.hpp"
#include "products/crystal/pattern.hpp"
#include "products/fitting/kernels.hpp"
#include "products/fitting/points.hpp"

namespace ringstream::crystal {

/// Pawley's fit: a phase's lines lie where its strain puts them, with free areas and a width that varies smoothly.
/// Other phases' peaks have their own centres and widths, and a spline lies under all. Lines may be let off their
/// places too.
class PawleyFit {
 public:
  struct Peak {
    /// Null for another phase's.
    const Line* line = nullptr;
    fitting::PseudoVoigt now;
    /// Loose expectations, which keep a blend from being singular. `area_room` is the sigma of that of the area.
    fitting::PseudoVoigt expected;
    double area_room = 0;

    /// Its width but for that of the bins.
    double own_width = 0;
    std::size_t derivatives = 0;

    /// In a mean over a blend.
    [[nodiscard]] double weight() const { return std::max(now.area, 1e-3 * area_room); }
  };

  /// Peaks that show as one, and move as one.
  struct Blend {
    std::size_t first = 0;
    std::size_t end = 0;
    bool foreign = false;
    /// Whether it has an offset and a broadening. These are expected to be 0, with their rooms as sigmas.
    bool loose = false;
    /// Whether its lines have left the strain, and are offset from where they were then.
    bool detached = false;
    double offset = 0;
    double broadening = 0;
    double offset_room = 0;
    double broadening_room = 0;

    /// The least width that the bins there can show.
    double least_width = 0;
    /// Its tails are lowered by this, for each unit of Lorentzian area, so that they can end.
    double pedestal = 0;
    BandedSquares::Stretch stretch;
    /// The number of its first peak's area. The others follow, and then its offset and broadening.
    std::size_t parameter = 0;

    [[nodiscard]] std::size_t size() const { return end - first; }
  };

  enum class Progress : std::uint8_t { converged, unfinished, broken };

  struct Estimate {
    Covariance covariance{};
    /// Of all the phase's lines together.
    double area_variance = 0;
  };

  /// Begins without peaks. `noise` multiplies the points' sigmas.
  void start(fitting::Points& points, const Sampling& sampling, std::size_t freedom, const Strain& strain, double width,
             double noise);
  /// By rising position, and before any other phase's.
  void add_line(const Line& line, double expected_area, double area_room);
  void add_foreign(double area, double centre, double width);
  /// Takes away other phases' peaks whose area has become negative. False if there are none.
  bool drop_hollow_peaks();
  /// Fits only the areas and the background, as must be done first.
  bool fit_areas();
  /// Detaches a blend or ties it again, without moving it.
  void set_detached(Blend& blend, bool detached);
  /// Sets the second strain, which further refinements keep if it is `held`.
  void move_splitting(double splitting, bool held);
  /// Stops when the sum of squares can fall by about so many variances more.
  Progress refine(double tolerance);

  /// They may be loosened and tightened between refinements.
  std::vector<Blend> blends;
  double noise = 1;
  /// Keeps the strain as it was at the start.
  bool holds_strain = false;

  [[nodiscard]] double width_at(double position) const;
  [[nodiscard]] const Strain& strain() const { return state_.strain; }
  [[nodiscard]] std::span<const Peak> peaks() const { return peaks_; }
  [[nodiscard]] std::span<const Peak> peaks_of(const Blend& blend) const {
    return peaks().subspan(blend.first, blend.size());
  }
  /// Weighted, without `noise`.
  [[nodiscard]] std::span<const double> residuals() const { return residuals_; }
  [[nodiscard]] std::span<const double> model() const { return model_; }
  [[nodiscard]] std::span<const double> background() const { return background_; }
  /// What `shared_variance` says of the points.
  [[nodiscard]] double sharing() const { return sharing_; }

  // The errors, in pawley_errors.cpp.

  /// That of the area of one of the blend's peaks, if it stood alone.
  [[nodiscard]] double area_sigma(const Blend& blend, std::size_t peak) const;
  /// How many parameters the points decide, as against the expectations.
  [[nodiscard]] double free_parameters() const;
  /// One of each for every loose blend of the phase's lines.
  void find_departures(std::vector<Departure>& positions, std::vector<Departure>& widths);
  Estimate estimate();
  /// Twice the negative log of the likelihood, but for a constant. Unlike the sum of squares, it compares two fits.
  [[nodiscard]] double deviance() const;
  /// The deviance and what the expectations add, in variances.
  [[nodiscard]] double whole_cost();
  /// What it costs, in the units of a deviance, that the points can choose the lines' areas.
  [[nodiscard]] double latitude() const;
  /// The derivatives of a line's position by the strains.
  [[nodiscard]] static Strain position_slope(const Peak& peak);

 private:
  /// The parameters, but for the peaks' and the blends' own.
  struct State {
    Strain strain{};
    std::array<double, 3> widening{};
    /// The phase's, and that of all other peaks.
    std::array<double, 2> eta{};
    std::vector<double> spline;
  };

  [[nodiscard]] double along(double position) const;
  [[nodiscard]] double stretching(double position) const;
  /// How far a blend lies from where the strain has it.
  [[nodiscard]] double whole_offset(const Blend& blend) const;
  [[nodiscard]] Strain width_slope(const Peak& peak) const;
  [[nodiscard]] BandedSquares::Stretch stretch_of_knot(std::size_t knot) const;
  [[nodiscard]] const double* bump_of_knot(std::size_t knot) const;
  /// The variance of a sum of squares' unit, since neighbouring points are not independent.
  [[nodiscard]] double unit() const { return noise * noise * sharing_; }
  void place_peaks();
  void lay_out(bool areas_only);
  void renew_tails();
  void evaluate();
  void fill_columns();
  void fill_columns_of(const Blend& blend);

  // In pawley_steps.cpp.

  [[nodiscard]] double weigh_residuals();
  double state_expectations();
  double keep_etas_possible();
  double take_step(double share);
  bool shorten_step(double limit);
  [[nodiscard]] double strain_step() const;

  fitting::Points* points_ = nullptr;
  const Sampling* sampling_ = nullptr;
  std::size_t freedom_ = 0;
  double sharing_ = 1;
  /// The root mean square of the sampling's blurs. It is small unless columns of pixels run along the rings.
  double ripple_ = 0;
  double width_ = 0;
  bool holds_splitting_ = false;
  /// Points from one knot to the next.
  std::size_t spacing_ = 0;
  State start_, state_, before_;
  std::vector<Peak> peaks_, peaks_before_;
  std::vector<Blend> blends_before_;

  BandedSquares squares_;
  std::vector<std::size_t> knots_, order_;
  /// The number of the first strain, which the widening and the etas follow, and how many those are in all.
  std::size_t shared_ = 0;
  std::size_t shared_count_ = 0;
  /// What the peaks add beyond their stretches. It changes little, and is held while a step is taken.
  std::vector<double> tails_;
  std::vector<double> bump_, background_, model_, residuals_, derivatives_, step_, column_, sums_, influences_;
};

}  // namespace ringstream::crystal
