#pragma once

#include <array>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <string_view>
#include <thread>

#include "core/log.hpp"
#include "http/instruments.hpp"
#include "pipeline/frame.hpp"
#include "sources/values/capture_queue.hpp"
#include "sources/values/live_logs.hpp"
#include "sources/values/value_store.hpp"

namespace ringstream {

/// Gives each frame its values, waiting for a late one until `wait` after the frame arrived.
class ValueJoiner final : public BeamlineValues {
 public:
  enum class Route : std::uint8_t { zeromq, http, image, panda };

  struct Receipt {
    std::uint64_t received = 0;
    /// Those of them that were late, duplicates, or found no room.
    std::uint64_t discarded = 0;
  };

  /// `settings` are its detector's. Throws `InputError`.
  ValueJoiner(std::vector<std::string> expected, const SettingsTable& settings, prometheus::Registry& registry);

  /// From any thread. Counts a malformed message, and throws `InputError`.
  Receipt receive(std::string_view message, Route route);
  [[nodiscard]] ValueStore::Values standing() const;
  [[nodiscard]] ValueUnits units() const;
  void expect(std::vector<std::string> names);
  void expect_a_source();
  /// Before any series, and before the first event.
  void expect_captures(const CaptureQueue::Rules& rules);
  /// From any thread.
  void receive(const panda::Event& event);
  /// From the source's thread, which is ahead of `begin`.
  void announce_series();
  /// Of the series that has ended last.
  [[nodiscard]] Doubts doubts() const;

  void use_as_positions(const std::vector<std::string>& names) override;
  void begin(const SeriesStart& start) override;
  void annotate(const RunId& id, std::span<FrameInfo> frames, std::span<const Arrival> arrivals) override;
  void annotate_lost(std::uint64_t end, std::vector<UnreducedFrame>& frames) override;
  void end(const RunId& id) override;

 private:
  using Counters = prometheus::Family<prometheus::Counter>;

  Counters& add_counters(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry_);
  }
  void count_received(Route route, std::size_t count) {
    by_route_[static_cast<std::size_t>(route)]->Increment(static_cast<double>(count));
  }
  void take_from(const std::string& name, const ValuePlace& place);

  // These need the lock held.
  ValueLosses report_losses();
  void learn_units(const ValueUnits& more);
  /// Gives the store the captures for the frames before `end`.
  void store_captures(std::uint64_t end);
  void judge_captures(std::unique_lock<std::mutex>& lock, const RunId& id);
  /// Gives the frame its timestamp if it has none, and returns its values with those in its user data.
  ValueStore::Values carried_by(FrameInfo& frame, const Arrival* arrival, ValueStore::Values own);
  /// Until all that the frame should have is there, or overdue.
  void wait_for_values(std::unique_lock<std::mutex>& lock, const FrameInfo& frame, const ValueStore::Values& own,
                       ValueStore::Time arrival);

  const std::chrono::steady_clock::duration wait_;
  prometheus::Registry& registry_;
  Counters& routes_ = add_counters("ringstream_values_received_total", "Beamline values received.");
  std::array<prometheus::Counter*, 4> by_route_{&routes_.Add({{"route", "zeromq"}}), &routes_.Add({{"route", "http"}}),
                                                &routes_.Add({{"route", "image"}}), &routes_.Add({{"route", "panda"}})};
  prometheus::Counter& absent_ = add_counter(registry_, "values_absent_total", "Values that a frame went without.");
  prometheus::Counter& malformed_ =
      add_counter(registry_, "values_malformed_total", "Messages of values that could not be read.");
  Counters& discarded_ = add_counters("ringstream_values_discarded_total", "Values that went to no frame.");
  prometheus::Counter& late_ = discarded_.Add({{"reason", "late"}});
  prometheus::Counter& duplicate_ = discarded_.Add({{"reason", "duplicate"}});
  prometheus::Counter& unused_ = discarded_.Add({{"reason", "unused"}});
  prometheus::Counter& full_ = discarded_.Add({{"reason", "full"}});
  prometheus::Gauge& held_ = add_gauge(registry_, "values_held", "Values that wait for their frames.");

  mutable std::mutex mutex_;
  std::condition_variable received_;
  ValueStore store_;
  log::Throttle absence_log_;
  log::Throttle discard_log_;
  LiveLogs logs_;
  /// Only with a PandABox.
  std::optional<CaptureQueue> captures_;
  log::Throttle capture_log_;
  log::Throttle mismatch_log_;
  prometheus::Counter* mismatches_ = nullptr;
  Doubts doubts_;
  std::optional<std::uint64_t> ended_series_;
  std::uint64_t announced_ = 0;
  std::uint64_t begun_ = 0;
  /// The names in the setting `value`, other than constants.
  std::vector<std::string> asked_;
  /// By name, the value that frames carry under another.
  std::map<std::string, std::string> renamed_;
  std::shared_ptr<const ValueUnits> units_ = std::make_shared<const ValueUnits>();
  /// Of the running series.
  bool dates_by_arrival_ = false;
  std::optional<double> frame_time_;
  /// When a frame's `time` was 0, by the first arrival.
  std::optional<double> arrival_origin_;
  /// Last, since they call it.
  std::vector<LogFollower> followers_;
};

struct ValueSocketOptions {
  std::string endpoint;
  /// SUB rather than PULL.
  bool subscribe = false;
  bool bind = false;
};

/// Hands the last part of each ZeroMQ message to a function, on a thread of its own. What that throws is logged.
class ValueSocket {
 public:
  /// Throws `InputError` for a malformed endpoint and `IoError` for one in use.
  ValueSocket(const ValueSocketOptions& options, std::function<void(std::string_view)> receive);

 private:
  std::jthread thread_;
};

}  // namespace ringstream
