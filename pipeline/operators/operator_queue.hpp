#pragma once

#include <array>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

#include "core/log.hpp"
#include "pipeline/operators/operator_job.hpp"

namespace ringstream {

enum class OperatorOutcome : std::uint8_t {
  done,
  failed,   ///< It raised an error, or returned something unusable.
  slow,     ///< The batch went on while the call was running.
  skipped,  ///< It was not called: an earlier call was overdue, or its input was lacking.
};

/// In the order of `OperatorOutcome`.
inline constexpr std::array<std::string_view, 4> operator_outcome_names{"done", "failed", "slow", "skipped"};

/// Hands jobs from the pipeline's threads to the one thread of an operator. The pipeline never runs the user's code,
/// so nothing that this code does can hold it for longer than the timeout.
class OperatorQueue {
 public:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

  /// A job and how far it has come.
  struct Ticket {
    OperatorJob job;
    Clock::time_point submitted = Clock::now();
    std::optional<OperatorOutcome> outcome;
    /// Of the call, once it has ended.
    Seconds took{};
  };

  explicit OperatorQueue(OperatorSpec spec) : spec_(std::move(spec)) {}

  [[nodiscard]] const OperatorSpec& spec() const { return spec_; }

  /// False while an overdue call is running.
  [[nodiscard]] bool accepting() const;
  std::shared_ptr<Ticket> submit(OperatorJob job);
  /// Gives up at the timeout, or as soon as `must_go_on` says so, which is told the present timeout. Only after
  /// `done` may the job be read.
  OperatorOutcome wait(const std::shared_ptr<Ticket>& ticket, const std::function<bool(Seconds)>& must_go_on);

  /// For the operator's thread, which calls `finish` before it takes another. Null once closed.
  std::shared_ptr<Ticket> take();
  void finish(const std::optional<std::string>& error);
  void close();

 private:
  [[nodiscard]] Seconds timeout() const;
  [[nodiscard]] bool overdue() const;
  OperatorOutcome give_up(const std::shared_ptr<Ticket>& ticket, std::string_view why);

  const OperatorSpec spec_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::shared_ptr<Ticket>> waiting_;
  std::shared_ptr<Ticket> running_;
  /// When a call last began or ended.
  Clock::time_point progress_;
  std::optional<Clock::time_point> first_submitted_;
  bool closed_ = false;
  log::Throttle slow_log_;
  log::Throttle failure_log_;
};

}  // namespace ringstream
