#pragma once

#include <atomic>
#include <condition_variable>
#include <thread>

#include "relay/link_order.hpp"
#include "relay/relay_settings.hpp"
#include "relay/writer_queue.hpp"

namespace ringstream {

/// The relay's links to the source, each with a thread. They pass messages on in the sender's order, and hold the
/// source back while the writer's queue is full. Thread-safe.
class Inflow {
 public:
  using Clock = std::chrono::steady_clock;

  struct Outlet {
    /// Called for one message at a time. It must not wait.
    std::function<void(const SharedMessage&, const StreamLabel&)> pass_on;
    /// Follows one or more of those calls.
    std::function<void()> passed_on;
    std::function<bool()> has_writer;
    /// Whether the newest start has had no end.
    std::function<bool()> series_open;
  };

  struct Counts {
    std::size_t connected_links = 0;
    /// Those that were passed on.
    std::uint64_t messages = 0;
    std::uint64_t bytes = 0;
    std::uint64_t unrecognised = 0;
    std::uint64_t late = 0;
    std::uint64_t refused = 0;
    /// For a message on another link.
    std::size_t waiting = 0;
    /// From when the writer's buffer is full until it is half empty.
    bool pushing_back = false;
    double seconds_pushed_back = 0;
  };

  /// Throws as `SourceSocket::open` does, and has then taken nothing from the source.
  Inflow(RelaySettings settings, WriterQueue& writer_queue, Outlet outlet);
  ~Inflow();
  Inflow(const Inflow&) = delete;
  Inflow& operator=(const Inflow&) = delete;

  /// With the port that was bound.
  [[nodiscard]] const std::string& endpoint() const { return endpoint_; }
  [[nodiscard]] Counts counts() const;
  /// Of the thread that has not gone round for longest.
  [[nodiscard]] Clock::time_point last_round() const;

  /// Leaves the source once it pauses, and passes on all that waits. False if it was still sending. For one thread.
  bool leave();
  /// Ends the wait for that pause.
  void hurry() { hurried_ = true; }

 private:
  struct Link {
    std::size_t index = 0;
    std::atomic<bool> connected = false;
    std::atomic<Clock::time_point> last_round = Clock::now();
    // The thread's own.
    std::unique_ptr<SourceSocket> socket;
    Clock::time_point heard;
    std::uint64_t bytes_heard = 0;
    bool ahead = false;
    std::jthread thread;
  };

  void run(Link& link, const std::stop_token& stop);
  void forward_or_wait(Link& link);
  bool forward_one(Link& link);
  void push_back(Link& link);
  void await_others(Link& link);
  void report_silence(Link& link);
  /// Lets `event` change the order, and passes on what may then go.
  template <typename Event>
  void apply(Link& link, Event event);
  void leave_source(Link& link);
  /// On all links.
  bool silent_for(Link& link, Clock::duration time);

  const RelaySettings settings_;
  WriterQueue& writer_queue_;
  const Outlet outlet_;
  log::Throttle error_log_;
  log::Throttle late_log_;
  std::atomic<std::uint64_t> refused_ = 0;
  std::atomic<bool> pushing_back_ = false;
  std::atomic<bool> hurried_ = false;
  std::atomic<bool> cut_off_ = false;

  mutable std::mutex mutex_;
  std::condition_variable caught_up_;
  LinkOrder order_;
  Counts counts_;
  Clock::time_point pushed_back_until_;
  Clock::time_point next_push_back_log_;

  std::string endpoint_;
  std::vector<Link> links_;
};

}  // namespace ringstream
