#pragma once

#include <condition_variable>
#include <mutex>

#include "sources/series/series_tracker.hpp"
#include "sources/series/wait_clock.hpp"

namespace ringstream {

struct IntakeOptions {
  std::size_t links = 1;
  std::chrono::steady_clock::duration reorder_wait{};
  /// For all messages that wait for earlier ones.
  std::size_t most_held_bytes = 0;
  SeriesTracker::CompleteStart complete_start;
};

/// For a source whose messages may be lost, repeated or overtaken. The threads of its links meet here, and take each
/// parsed message through the series logic to the output. A link that has run far ahead is made to wait. Thread-safe.
class Intake {
 public:
  using Clock = std::chrono::steady_clock;
  /// How soon `advance` must be called, if at all.
  using Timeout = std::optional<Clock::duration>;

  Intake(const IntakeOptions& options, SeriesOutput& output);

  /// For as long as a link parses a message and hands it in, so that no wait runs out on that one.
  [[nodiscard]] WaitClock::Busy mark_busy(std::size_t link, Clock::time_point since) { return {clock_, link, since}; }

  /// A start that is `repeated` counts only if its series is unknown.
  Timeout start(IncomingStart start, std::size_t link, bool repeated = false);
  Timeout image(IncomingImage image);
  Timeout unnumbered_image(const std::optional<SeriesId>& series, std::string_view reason);
  Timeout end(const SeriesId& series, std::size_t link);
  Timeout advance();
  void link_lost(bool was_the_last);
  /// The links are stopping, so none may wait for the others to catch up.
  void stop_pausing();
  /// After the last message.
  void shut_down();

 private:
  template <typename Event>
  Timeout track(std::optional<std::size_t> link, Event event);
  /// Under the lock: lets `event` change the tracker.
  template <typename Event>
  void apply(Event event);
  void wait_while_ahead(std::size_t link, std::unique_lock<std::mutex>& lock);

  const std::size_t links_;
  /// For each link, so that those far ahead leave room for the one whose turn it is.
  const std::size_t most_held_bytes_;

  std::mutex mutex_;
  std::condition_variable progressed_;
  /// Has a mark for each link, and a last one for whoever holds the lock.
  WaitClock clock_;
  const std::unique_ptr<SeriesOutput> output_;
  SeriesTracker tracker_;
  std::size_t paused_links_ = 0;
  bool stopping_ = false;
};

}  // namespace ringstream
