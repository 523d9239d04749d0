#pragma once

#include <vector>

#include "products/crystal/phase.hpp"

namespace ringstream::crystal {

/// By how many widths another phase's peak under a line moves or widens it, if that peak is weak, middling or strong.
inline constexpr std::array<double, 3> pull_sizes{0.015, 0.07, 0.28};
using PullChances = std::array<double, pull_sizes.size()>;

/// How far a peak's own points put its position, or its width, from where the shared parameters have it.
struct Departure {
  double distance = 0;
  double variance = 0;
  /// Its derivatives by those parameters.
  Strain slope{};
  /// The peak's, which is the measure of all that can go wrong.
  double width = 0;
  /// The variance of what the grid of pixels adds to it, which is no part of `variance`.
  double ripple = 0;
  /// That it is pulled by so much: before `Consensus::find`, and after it.
  PullChances chances{};
  /// What `Consensus::find` would add to its variance, so that plain least squares give it the right weight.
  double doubt = 0;
};

/// Finds what most departures agree on, where any may be pulled by another phase, and all may scatter by some share of
/// their width, as strain or a poor calibration makes them. Each is judged by what the others predict for it. The
/// scatter is lowered step by step from a large one, so that a single precise departure cannot outvote the rest.
class Consensus {
 public:
  /// The greatest scatter that is tried.
  static constexpr double most_scatter = 0.2;

  /// `room` is the sigma of each of the `freedom` parameters beforehand.
  void find(std::span<Departure> departures, std::size_t freedom, double room);

  /// The parameters by least squares, with that scatter.
  Strain fit_plainly(std::span<const Departure> departures, std::size_t freedom, double room, double scatter = 0);

  /// In widths.
  [[nodiscard]] double scatter() const { return now_.scatter; }
  /// What not knowing which of them are pulled adds to the parameters' covariance.
  [[nodiscard]] const Covariance& indecision() const { return indecision_; }

 private:
  struct State {
    double scatter = 0;
    Strain shift{};
    Covariance covariance{};
    /// 1 / variance, with which each departure counts.
    std::vector<double> weights;
  };

  /// A departure as the others see it.
  struct Verdict {
    double weight = 0;
    double density = 0;
    PullChances chances{};
    /// The variance of its effect on the parameters, in units of `pull`.
    double indecision = 0;
  };

  [[nodiscard]] Strain pull_of(const Departure& departure) const;
  [[nodiscard]] Verdict judge(const Departure& departure, const Strain& pull, double weight) const;
  void reweigh(const Departure& departure, const Strain& pull, double change);
  void find_scatter(std::span<const Departure> departures, double room);
  /// Returns the log of how well each was predicted.
  double sweep(std::span<const Departure> departures);

  std::size_t freedom_ = 0;
  State now_, best_;
  Covariance indecision_{};
};

}  // namespace ringstream::crystal
