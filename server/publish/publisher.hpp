#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "core/log.hpp"
#include "http/instruments.hpp"
#include "pipeline/sink.hpp"
#include "protocol/published.hpp"
#include "settings/table.hpp"
#include "transport/lossless_queue.hpp"
#include "transport/pub_socket.hpp"
#include "transport/push_server.hpp"

namespace ringstream {

/// A PUSH socket for the one consumer that must have every result. Thread-safe, but sending needs one thread at a time.
class LosslessOutput {
 public:
  using Clock = std::chrono::steady_clock;

  /// Throws `IoError` if the address is in use, and `InputError` if it is unusable.
  LosslessOutput(const std::string& endpoint, std::size_t buffer_bytes);

  [[nodiscard]] const std::string& endpoint() const { return server_.endpoint(); }
  [[nodiscard]] std::size_t consumers() const { return server_.consumers(); }
  [[nodiscard]] std::size_t held_bytes() const { return queue_.counts().held_bytes; }

  /// Holds the caller back while the buffer is full.
  void wait_for_room();
  /// Since the last call.
  double take_seconds_waited() { return seconds_waited_.exchange(0); }
  /// From then on nobody is held back.
  void stop_waiting_at(Clock::time_point time) { waiting_ends_ = time; }

  /// Never waits, and keeps no share in the parts.
  void send(std::span<const Buffer> parts);
  /// Left out while nobody would read it, so it has a `seq` of its own.
  void send_status(PublishedMessage status);
  void when_delivered(std::function<void()> then) { queue_.when_delivered(std::move(then)); }

  /// Delivers what it can until then, and logs what is left.
  void close(Clock::time_point deadline);

 private:
  LosslessQueue queue_;
  PushServer server_;
  std::atomic<Clock::time_point> waiting_ends_ = Clock::time_point::max();
  std::atomic<Clock::time_point> next_complaint_{};
  std::atomic<double> seconds_waited_ = 0;
  std::uint64_t last_status_seq_ = 0;
};

/// Publishes a pipeline's results. Patterns go out on the caller's thread; a thread of its own sends `status/`, and
/// the `live/` messages that had to wait their turn. Only a lossless output makes the caller wait. Thread-safe.
class Publisher final : public Sink {
 public:
  Publisher(SettingsTable settings, prometheus::Registry& registry);

  /// Binds, before the first series. `status` is asked once a second.
  void open(std::function<Status()> status);
  /// From then on the lossless output holds nobody back.
  void stop_waiting_at(std::chrono::steady_clock::time_point time);
  /// Waits a few seconds at most for subscribers to take what was sent.
  void close();

  void begin(const SeriesStart& start) override;
  void add(std::span<const FrameInfo> frames, std::span<const Patterns> patterns) override;
  void end(SeriesEnd& end) override;
  void when_kept(const std::function<void()>& kept) override { lossless_ ? lossless_->when_delivered(kept) : kept(); }

  [[nodiscard]] const std::string& instance() const { return instance_; }
  [[nodiscard]] std::string endpoint() const;
  [[nodiscard]] std::size_t backlog_bytes() const;
  /// Adds `topics` and `last_end`.
  [[nodiscard]] Status with_history(Status status) const;

 private:
  using Clock = std::chrono::steady_clock;

  struct LiveTopic {
    /// Shares the memory of the live store's newest row.
    std::optional<Patterns> waiting;
    Clock::time_point next_turn;
  };

  void publish_rows(const Patterns& patterns);
  void send_status(const std::function<Status()>& ask);
  void run_clock(const std::stop_token& stop, const std::function<Status()>& status);

  // These need `mutex_`.
  /// Hands the body back, which saves a copy of it.
  template <typename Body>
  Body send(std::string_view topic, Body body);
  void offer_live(Patterns row);
  /// Returns the first turn that is yet to come.
  Clock::time_point send_live(Clock::time_point due_by);

  const SettingsTable settings_;
  const Clock::duration live_interval_;
  const std::string instance_;
  log::Throttle error_log_;
  prometheus::Counter& published_;
  prometheus::Counter& published_bytes_;
  prometheus::Gauge& subscribers_;
  prometheus::Gauge& lossless_consumers_;
  prometheus::Gauge& lossless_backlog_;
  prometheus::Counter& lossless_waiting_;
  /// Set by `open`. It is waited for without `mutex_`, so that `status/` goes on meanwhile.
  std::optional<LosslessOutput> lossless_;

  mutable std::mutex mutex_;
  std::condition_variable_any live_waiting_;
  /// While rows keep coming it wakes for each turn by itself, so that no frame has to wake it.
  Clock::time_point clock_wakes_;
  std::optional<PubSocket> socket_;
  std::string endpoint_;
  std::map<std::string, std::uint64_t> last_seq_;
  std::uint64_t series_changes_ = 0;
  std::optional<SeriesEnd> last_end_;
  std::map<std::string, LiveTopic> live_;
  std::jthread clock_;
};

}  // namespace ringstream
