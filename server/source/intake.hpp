#pragma once

#include <condition_variable>
#include <mutex>

#include "core/log.hpp"
#include "server/metrics.hpp"
#include "server/series/series_tracker.hpp"
#include "server/service_settings.hpp"
#include "server/source/sharing_guard.hpp"
#include "server/source/wait_clock.hpp"

namespace ringstream {

class DetectorWatch;

/// Where the links' messages meet: parses each on its link's thread, then takes it through the series logic into
/// the pipeline. Thread-safe.
class Intake final : private SeriesOutput {
 public:
  using Clock = std::chrono::steady_clock;
  /// How soon `advance` must be called, if at all.
  using Timeout = std::optional<Clock::duration>;

  Intake(const ServiceSettings& settings, Pipeline& pipeline, SharingGuard& guard, const DetectorWatch& detector,
         Metrics& metrics);

  /// A start that is `repeated` counts only if its series is unknown.
  Timeout receive(std::size_t link, SourceMessage received);
  void link_lost(bool was_the_last);
  Timeout advance();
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
  Timeout receive_image(IncomingImage image);
  Timeout receive_bad(std::size_t link, const BadMessage& bad);
  void wait_while_ahead(std::size_t link, std::unique_lock<std::mutex>& lock);
  /// Any call of the pipeline may wait for room.
  template <typename Call>
  void pass_on(Call call);
  void log_rejection(const Misfit& image);

  [[nodiscard]] double assumed_ticks_per_second() const override;
  void begin(SeriesStart start) override;
  void submit(Frame frame) override;
  void lose(const LostFrame& frame) override;
  void skip(std::uint64_t count) override;
  void reject_in_series(const Misfit& image) override;
  void reject_stray(const Misfit& image) override;
  void end(Ending ending) override;

  Pipeline& pipeline_;
  SharingGuard& guard_;
  const DetectorWatch& detector_;
  Metrics& metrics_;
  const std::size_t links_;
  /// For each link, so that those far ahead leave room for the one whose turn it is.
  const std::size_t most_held_bytes_;
  log::Throttle rejection_log_;
  log::Throttle junk_log_;
  log::Throttle header_log_;
  log::Throttle gap_log_;

  std::mutex mutex_;
  std::condition_variable progressed_;
  SeriesTracker tracker_;
  std::size_t paused_links_ = 0;
  bool stopping_ = false;
  /// Has a mark for each link, and a last one for whoever holds the lock.
  WaitClock clock_;
};

}  // namespace ringstream
