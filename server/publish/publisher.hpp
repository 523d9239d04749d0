#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "core/log.hpp"
#include "pipeline/sink.hpp"
#include "server/metrics.hpp"
#include "server/publish/lossless_output.hpp"
#include "server/service_settings.hpp"
#include "transport/pub_socket.hpp"

namespace prometheus {
class Counter;
class Gauge;
}  // namespace prometheus

namespace ringstream {

/// Publishes a pipeline's results. Patterns go out on the caller's thread; a thread of its own sends `status/`, and
/// the `live/` messages that had to wait their turn. Only a lossless output makes the caller wait. Thread-safe.
class Publisher final : public Sink {
 public:
  Publisher(ServiceSettings settings, Metrics& metrics);

  /// Binds, before the first series. `status` is asked once a second.
  void open(std::function<Status()> status);
  /// From then on the lossless output holds nobody back.
  void stop_waiting_at(std::chrono::steady_clock::time_point time);
  /// Waits a few seconds at most for subscribers to take what was sent.
  void close();

  void begin(const SeriesStart& start) override;
  void use_recipe(const std::shared_ptr<const Recipe>& recipe, std::uint64_t config) override;
  void add(std::span<const FrameInfo> frames, std::span<const Patterns> patterns) override;
  void lose(const LostFrame& /*frame*/) override {}
  void end(SeriesEnd& end) override;

  /// Hears of changed settings as they are accepted, which may be long before the next frame.
  void use_request(const ReductionRequest& request);

  [[nodiscard]] const std::string& instance() const { return instance_; }
  [[nodiscard]] std::string endpoint() const;
  [[nodiscard]] std::size_t backlog_bytes() const;
  [[nodiscard]] std::size_t subscribers() const;
  /// Adds `topics` and `last_end`.
  [[nodiscard]] Status with_history(Status status) const;
  /// The newest frame of each output that is turned on.
  [[nodiscard]] std::optional<Patterns> latest(const std::string& name) const;
  [[nodiscard]] std::vector<std::string> latest_names() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Newest {
    Patterns patterns;
    bool of_operator = false;
    bool unsent = false;
    Clock::time_point next_turn;
  };

  /// Must not hold `mutex_`, so that `status/` goes on meanwhile.
  void wait_for_lossless_consumer();
  void publish_rows(const Patterns& patterns);
  void send_status(const std::function<Status()>& ask);
  void run_clock(const std::stop_token& stop, const std::function<Status()>& status);

  // These need `mutex_`.
  template <typename Body>
  void send(std::string_view topic, Body body);
  /// Returns the next turn of those that still wait.
  Clock::time_point send_live(Clock::time_point due_by);
  [[nodiscard]] bool is_turned_on(const Newest& newest) const;

  const ServiceSettings settings_;
  Metrics& metrics_;
  const std::string instance_;
  log::Throttle error_log_;
  prometheus::Gauge& lossless_consumers_;
  prometheus::Gauge& lossless_backlog_;
  prometheus::Counter& lossless_waiting_;
  /// Set by `open`.
  std::optional<LosslessOutput> lossless_;

  mutable std::mutex mutex_;
  std::condition_variable_any live_waiting_;
  bool clock_outdated_ = false;
  std::optional<PubSocket> socket_;
  std::string endpoint_;
  std::map<std::string, std::uint64_t> last_seq_;
  std::uint64_t series_changes_ = 0;
  std::optional<SeriesEnd> last_end_;
  std::map<std::string, Newest> newest_;
  /// The reductions of the frames that are being delivered, and those asked for since the last change.
  std::set<std::string> delivered_names_;
  std::optional<std::set<std::string>> requested_names_;
  /// Those of the former that have a row for each frame.
  std::set<std::string> per_frame_names_;
  std::jthread clock_;
};

}  // namespace ringstream
