#pragma once

#include <bitset>
#include <cstdint>

#include "products/crystal/peak_search.hpp"
#include "products/crystal/phase.hpp"

namespace ringstream::crystal {

/// Why a pattern gives no cell. The numbers are published.
enum class Failure : std::uint8_t { none, no_data, absent, ambiguous, not_converged, undetermined, misfit };

/// Decides which peaks are a phase's, if any. It takes line after line, and follows the likeliest ways of giving each a
/// peak or none. Each way narrows its strain as a Kalman filter does, and has its odds against all peaks being others'.
class Indexer {
 public:
  static constexpr std::size_t most_peaks = 256;
  /// The log of the odds from which a phase is there.
  static constexpr double convincing_odds = 5.5;
  /// By how many widths peaks are taken to lie off their lines, besides their noise.
  static double assumed_scatter(const Phase& phase) { return phase.freedom() == 1 ? 0.045 : 0.1; }

  struct Way {
    Strain strain{};
    Covariance covariance{};
    double log_odds = 0;
    /// The least ratio of area to strength so far, which tells whether a further line should be seen.
    double scale = HUGE_VAL;
    /// The strengths of the lines that have a peak, and of those that should have one and do not.
    double matched = 0;
    double missed = 0;
    std::bitset<most_peaks> taken;

    [[nodiscard]] bool takes(std::size_t peak) const { return peak < most_peaks && taken[peak]; }
  };

  struct Task {
    const Phase& phase;
    /// Those that may lie among the points.
    std::span<const Line> lines;
    /// By which any spacing may differ from its start.
    double max_strain = 0;
    const fitting::Points& points;
    const PeakSearch& search;
  };

  Failure index(const Task& task);
  /// After a success: the best, whose odds may not be convincing yet, and its rivals.
  [[nodiscard]] std::span<const Way> ways() const { return ways_; }

 private:
  [[nodiscard]] const Way& best() const { return ways_.front(); }

  struct Target {
    double position = 0;
    double variance = 0;
    double width = 0;
    /// How many peaks there are around it, for each unit of position.
    double density = 0;
  };

  struct Branch {
    double log_odds = 0;
    std::size_t way = 0;
    /// `most_peaks` for none.
    std::size_t peak = most_peaks;
  };

  void find_targets(const Task& task);
  void follow(const Task& task, std::size_t beam);
  void branch(const Task& task, const Line& line, std::size_t number, double width);
  void take_branches(const Task& task, const Line& line, std::size_t beam);
  [[nodiscard]] bool is_part_of_larger_cube(const Task& task, const Way& way) const;
  [[nodiscard]] double odds_of_cube(const Task& task, const Way& way, char centring, double unit) const;
  void credit_explained_peaks();
  Failure choose(const Task& task);

  std::vector<Target> targets_;
  std::vector<const Line*> order_;
  /// The start of the last of those lines.
  double farthest_ = 0;
  std::vector<Way> ways_, next_;
  std::vector<Branch> branches_;
};

}  // namespace ringstream::crystal
