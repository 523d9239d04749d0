#pragma once

#include <string_view>

#include "products/crystal/indexing.hpp"
#include "products/crystal/overlaps.hpp"
#include "products/crystal/residuals.hpp"
#include "products/crystal/splitting.hpp"

namespace ringstream::crystal {

/// To follow "since".
std::string_view reason_for(Failure failure);

struct FittedCell {
  Failure failure = Failure::none;
  CellNumbers values{};
  CellNumbers sigmas{};
  /// The area of the phase's lines.
  double area = 0;
  double area_sigma = 0;
  double chi2 = 0;
  /// Those that are seen and that the cell rests on.
  std::size_t lines = 0;
};

inline constexpr std::size_t most_fitted_lines = 100;

/// The lines that may lie between two positions, but no more than a fit takes.
std::span<const Line> lines_within(const Phase& phase, double low, double high, double max_strain);

/// Finds a phase in a pattern and refines its cell. It keeps only its memory from one pattern to the next.
class CellFitter {
 public:
  /// The points' positions rise. `sampling` is empty if it is not known.
  FittedCell fit(const Phase& phase, double max_strain, const fitting::Points& points, const Sampling& sampling);

 private:
  using PlacedLine = std::pair<double, const Line*>;

  /// The fit from one start.
  struct Trial {
    FittedCell cell;
    Strain strain{};
    Covariance covariance{};
    /// As `Overlaps` and `PawleyFit` have them. The last three only if there are several starts.
    double agreement = 0;
    double excuses = 0;
    double latitude = 0;
    double deviance = HUGE_VAL;
  };

  double choose_points(const Indexer::Task& task, const Sampling& sampling);
  bool allow_for_shapes(const Indexer::Task& task, double width);
  Trial try_start(const Indexer::Task& task, const Indexer::Way& way, double width);
  bool start_at(const Indexer::Task& task, const Indexer::Way& way, double width);
  void add_lines(const Indexer::Task& task, const Strain& strain, double width);
  PawleyFit::Progress refine_with_hidden_peaks(double tolerance);
  FittedCell conclude(const Indexer::Task& task, Covariance& covariance);

  // In cell_starts.cpp.

  [[nodiscard]] double resolving_strain(double width) const;
  void list_starts(const Indexer::Task& task, double width);
  void try_starts(const Indexer::Task& task, double width);
  void add_trial(const Indexer::Task& task, const Indexer::Way& start, double width);

  // In cell_choice.cpp.

  [[nodiscard]] bool stay_within(const Indexer::Task& task, const Strain& one, const Strain& other,
                                 double distance) const;
  [[nodiscard]] bool is_near(const Indexer::Task& task, const Trial& one, const Trial& other, double width) const;
  [[nodiscard]] double cost_of(const Indexer::Task& task, const Trial& trial) const;
  [[nodiscard]] std::size_t best_trial(const Indexer::Task& task, double width) const;
  std::size_t scan_splittings(const Indexer::Task& task, double width);
  [[nodiscard]] double chance_in_costs(const Trial& best) const;
  FittedCell decide(const Indexer::Task& task, double width);

  PeakSearch search_;
  Indexer indexer_;
  /// Those that are fitted.
  fitting::Points points_;
  /// Whether their peaks have been given less weight, and the points before that.
  bool softened_ = false;
  fitting::Points plain_points_;
  Sampling sampling_;
  PawleyFit pawley_;
  Overlaps overlaps_;
  Scatter scatter_;
  std::vector<Indexer::Way> starts_;
  /// Whether most lines lie in blends.
  bool nearly_symmetric_ = false;
  /// Whether their places within those are tried too.
  bool shuffled_ = false;
  std::vector<Trial> trials_;
  /// The second strain at which blends close, if the splitting is scanned. Each trial's fit is then kept.
  std::optional<double> closing_;
  std::vector<PawleyFit> fits_;
  SplittingScan scan_;
  std::vector<PlacedLine> lines_;
  std::vector<double> numbers_;
};

}  // namespace ringstream::crystal
