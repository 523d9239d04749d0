#pragma once

#include <chrono>

#include "client/watch/pattern_view.hpp"
#include "client/watch/watcher.hpp"

namespace ringstream::watch {

/// What a person wants to know of a service: its state, rate and losses, and the newest pattern.
class Dashboard {
 public:
  explicit Dashboard(const Options& options) : options_(options), view_(options.logarithmic) {}

  void take(const Received& received);
  /// For a curve's history, which `take` alone would fill with only the frames that are drawn.
  void take_every_frame(const Patterns& patterns) { view_.remember(patterns); }
  [[nodiscard]] bool shows_curve() const { return view_.is_curve(); }

  [[nodiscard]] Lines draw(Shape size) const;
  /// For a message that has been taken: lines of plain text, or none.
  [[nodiscard]] std::string report_line(const Received& received) const;

 private:
  using Clock = std::chrono::steady_clock;

  void take_status(const Status& status, bool restarted);
  [[nodiscard]] std::string title_line() const;
  [[nodiscard]] std::string counts_line() const;
  [[nodiscard]] std::string series_line() const;
  [[nodiscard]] Lines doubt_lines() const;
  /// Empty unless the pattern is of an earlier series or earlier settings.
  [[nodiscard]] std::string age_line() const;
  [[nodiscard]] std::string waiting_line() const;

  Options options_;
  PatternView view_;
  std::optional<Status> status_;
  Clock::time_point last_heard_;
  /// When, and at how many reduced frames, the rate was last measured.
  std::optional<std::pair<Clock::time_point, std::uint64_t>> rate_mark_;
  std::optional<double> rate_;
  std::optional<RunId> run_;
  std::optional<SeriesStart> start_;
  std::optional<SeriesEnd> end_;
  bool doubts_are_new_ = false;
  std::uint64_t lost_ = 0;
  std::uint64_t restarts_ = 0;
};

}  // namespace ringstream::watch
