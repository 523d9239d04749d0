#include "pipeline/operators/operator_queue.hpp"

#include <algorithm>

namespace ringstream {

OperatorQueue::Seconds OperatorQueue::timeout() const {
  const bool warming_up = first_submitted_ && Clock::now() - *first_submitted_ < spec_.warm_up;
  return warming_up ? std::max(spec_.warm_up, spec_.timeout) : spec_.timeout;
}

bool OperatorQueue::overdue() const { return running_ && (running_->outcome || Clock::now() - progress_ > timeout()); }

bool OperatorQueue::accepting() const {
  const std::scoped_lock lock(mutex_);
  return !closed_ && !overdue();
}

std::shared_ptr<OperatorQueue::Ticket> OperatorQueue::submit(OperatorJob job) {
  auto ticket = std::make_shared<Ticket>(Ticket{.job = std::move(job)});
  const std::scoped_lock lock(mutex_);
  if (!first_submitted_) first_submitted_ = ticket->submitted;
  waiting_.push_back(ticket);
  changed_.notify_all();
  return ticket;
}

OperatorOutcome OperatorQueue::wait(const std::shared_ptr<Ticket>& ticket,
                                    const std::function<bool(Seconds)>& must_go_on) {
  constexpr std::chrono::milliseconds between_looks{5};
  std::unique_lock lock(mutex_);
  while (!changed_.wait_for(lock, between_looks, [&] { return ticket->outcome.has_value(); })) {
    const Seconds allowed = timeout();
    // Waiting behind other batches' calls does not count, as long as each of those is in time.
    if (closed_ || overdue() || Clock::now() - std::max(ticket->submitted, progress_) > allowed) {
      return give_up(ticket, fmt::format("takes longer than its timeout of {} s", spec_.timeout.count()));
    }
    lock.unlock();
    const bool pressed = must_go_on(allowed);
    lock.lock();
    if (pressed && !ticket->outcome) return give_up(ticket, "does not keep up with the frames");
  }
  return *ticket->outcome;
}

OperatorOutcome OperatorQueue::give_up(const std::shared_ptr<Ticket>& ticket, std::string_view why) {
  ticket->outcome = std::erase(waiting_, ticket) > 0 ? OperatorOutcome::skipped : OperatorOutcome::slow;
  slow_log_.write(log::Level::warning,
                  fmt::format("operator {} {}; series {} goes on without it from frame {}{}", spec_.name, why,
                              ticket->job.id.series, ticket->job.frames.front().number,
                              spec_.integrate ? ", and the uncorrected frames' results are NaN" : ""));
  return *ticket->outcome;
}

std::shared_ptr<OperatorQueue::Ticket> OperatorQueue::take() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return closed_ || !waiting_.empty(); });
  if (closed_) return nullptr;
  running_ = std::move(waiting_.front());
  waiting_.pop_front();
  progress_ = Clock::now();
  return running_;
}

void OperatorQueue::finish(const std::optional<std::string>& error) {
  std::shared_ptr<Ticket> ticket;
  const std::scoped_lock lock(mutex_);
  ticket.swap(running_);
  if (!ticket) return;
  const auto began = std::exchange(progress_, Clock::now());
  if (!ticket->outcome) {
    ticket->took = progress_ - began;
    ticket->outcome = error ? OperatorOutcome::failed : OperatorOutcome::done;
  }
  changed_.notify_all();
  if (!error) return;
  failure_log_.write(log::Level::error,
                     fmt::format("operator {} failed on series {}, frame {}{}: {}", spec_.name, ticket->job.id.series,
                                 ticket->job.frames.front().number,
                                 spec_.integrate ? ", so the uncorrected frames' results are NaN" : "", *error));
}

void OperatorQueue::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

}  // namespace ringstream
