#include "sources/eiger/sharing_guard.hpp"

#include <algorithm>
#include <limits>
#include <map>

#include "transport/departure.hpp"

namespace ringstream {
namespace {

std::optional<std::pair<std::uint64_t, std::uint64_t>> order_in_stream(const StreamMessage& message) {
  if (const auto* start = std::get_if<StartMessage>(&message)) return {{start->series.number, 0}};
  if (const auto* image = std::get_if<ImageMessage>(&message)) return {{image->series.number, image->frame + 1}};
  if (const auto* end = std::get_if<EndMessage>(&message)) {
    return {{end->series.number, std::numeric_limits<std::uint64_t>::max()}};
  }
  return std::nullopt;
}

/// In ordinary memory. A start is held for long, and its masks would fill a link's pinned memory.
WireMessage copy_of_message(const WireMessage& message) {
  WireMessage copy{.storage = Buffer::allocate(message.size())};
  std::byte* next = copy.storage.data();
  for (const Bytes part : message.parts) {
    copy.parts.emplace_back(next, part.size());
    next = std::ranges::copy(part, next).out;
  }
  return copy;
}

}  // namespace

SharingGuard::SharingGuard(const EigerSettings& settings, prometheus::Registry& registry, DropCount reported_drops)
    : settings_(settings),
      shared_(add_gauge(registry, "source_shared", "1 while the frame numbers show another consumer on the source.")),
      left_(add_gauge(registry, "source_left", "1 once the service has left the source to that consumer.")),
      reported_drops_(std::move(reported_drops)),
      watch_(settings.links),
      only_reports_(!settings.socket.leaves_if_shared()),
      held_(settings.links) {
  add_gauge(registry, "source_share_allowed", "1 if the source is shared on purpose.")
      .Set(settings.socket.may_be_shared ? 1 : 0);
}

void SharingGuard::note(std::size_t link, const StreamMessage& parsed, const SourceMessage& message,
                        Clock::time_point now) {
  std::unique_lock lock(mutex_);
  if (must_leave_) return file_->append(static_cast<const WireMessage&>(message));
  watch_.sender_reports(reported_drops_());
  const SharingWatch::Proof proof = watch_.note(link, parsed, now);
  if (only_reports_) return report_verdict();
  if (proof != SharingWatch::Proof::none) accept_proof(link, proof);
  // The message that brings a proof is held too: a writer may have connected just before it.
  hold(link, parsed, message);
  review(now);
  if (must_leave_ || !file_ || !had_stride_ || !watch_.has_doubt()) return;
  // Slowing down hands a writer more turns, and costs a service that is alone less than leaving would.
  const std::shared_ptr<RescueFile> file = file_;
  lock.unlock();
  constexpr std::chrono::milliseconds longest_wait{250};
  file->await_room(longest_wait);
}

void SharingGuard::advance() {
  const std::scoped_lock lock(mutex_);
  if (must_leave_) return;
  const auto now = Clock::now();
  watch_.sender_reports(reported_drops_());
  watch_.advance(now);
  only_reports_ ? report_verdict() : review(now);
}

void SharingGuard::source_is_a_copy() {
  const std::scoped_lock lock(mutex_);
  if (!file_) only_reports_ = true;
}

void SharingGuard::link_lost() {
  const std::scoped_lock lock(mutex_);
  if (must_leave_) return;
  // Nothing that comes over a new connection can clear a doubt about the old one.
  keep_what_is_in_doubt();
  watch_.forget();
}

void SharingGuard::accept_proof(std::size_t link, SharingWatch::Proof proof) {
  doubt_since_.reset();
  // Whoever had the rest of that series has gone since.
  if (std::exchange(suspect_series_at_proof_, watch_.suspect_series()) != watch_.suspect_series()) {
    if (!file_) open_file();
    close_file(true);
  }
  if (proof == SharingWatch::Proof::for_good) had_stride_ = false;
  if (file_ && !had_stride_) close_file(false);
  release(held_[link]);
}

void SharingGuard::release(std::deque<Taken>& held) {
  for (const Taken& taken : held) held_bytes_ -= taken.message.size();
  held.clear();
}

void SharingGuard::hold(std::size_t link, const StreamMessage& parsed, const WireMessage& message) {
  constexpr std::size_t most_for_a_link = 64;
  std::deque<Taken>& held = held_[link];
  const auto order = order_in_stream(parsed).value_or(held.empty() ? Taken{}.order : held.back().order);
  const bool is_start = std::holds_alternative<StartMessage>(parsed);
  if (is_start || (start_ && order.first > start_->order.first)) start_.reset();
  held.push_back({order, is_start ? copy_of_message(message) : message});
  if (is_start) start_ = held.back();
  held_bytes_ += message.size();
  const auto too_much = [&] {
    return held.size() > 1 && (file_ || held.size() > most_for_a_link || held_bytes_ > settings_.rescue_buffer_bytes);
  };
  if (file_) {
    file_->append(static_cast<const WireMessage&>(message));
  } else if (too_much() && watch_.has_doubt()) {
    open_file();
  }
  while (too_much()) {
    held_bytes_ -= held.front().message.size();
    held.pop_front();
  }
}

void SharingGuard::review(Clock::time_point now) {
  had_stride_ |= watch_.has_stride();
  doubt_since_ = watch_.has_doubt() ? std::optional(doubt_since_.value_or(now)) : std::nullopt;
  const bool strained = file_ && file_->strained();
  // Raw data matters more than live results, so a stride that cannot be waited out counts as sharing.
  if (watch_.verdict() || (strained && watch_.has_stride())) {
    sign_ =
        watch_.verdict().value_or("frames come at one exact stride, and too fast to be kept until that is explained");
    if (!file_) open_file();
    must_leave_ = true;
    shared_.Set(1);
    log::error("another consumer shares the source: {}. Leaving it, since that may be the file writer", sign_);
  } else if (strained) {
    had_stride_ = false;
    doubt_since_.reset();
    close_file(false);
  } else if (!file_ && doubt_since_ && now >= *doubt_since_ + SharingWatch::hearing) {
    open_file();
    log_.write(log::Level::warning, fmt::format("only part of the stream comes here. In case a file writer has the "
                                                "rest, it is kept in {} until that is clear",
                                                file_->whereabouts()));
  }
}

void SharingGuard::report_verdict() {
  const std::optional<std::string>& verdict = watch_.verdict();
  if (std::exchange(reported_, verdict.has_value()) == verdict.has_value()) return;
  shared_.Set(reported_ ? 1 : 0);
  if (verdict) {
    log_.write(log::Level::warning, fmt::format("another consumer shares the source: {}", *verdict));
  } else {
    log_.write(log::Level::info, "frames come without gaps again, so the source is no longer shared");
  }
}

void SharingGuard::open_file() {
  std::multimap<decltype(Taken::order), const WireMessage*> all;
  const WireMessage* start = start_ ? &start_->message : nullptr;
  for (const std::deque<Taken>& held : held_) {
    for (const Taken& taken : held) {
      all.emplace(held_.size() > 1 ? taken.order : Taken{}.order, &taken.message);
      if (start != nullptr && taken.message.storage.data() == start->storage.data()) start = nullptr;
    }
  }
  file_ = std::make_shared<RescueFile>(settings_.rescue_folders, settings_.rescue_buffer_bytes);
  if (start != nullptr) file_->append(*start);
  for (const auto& each : all) file_->append(*each.second);
}

void SharingGuard::close_file(bool keep) {
  if (keep) {
    log_.write(log::Level::warning, fmt::format("only part of the stream came here. If a file writer had the rest, "
                                                "it lacks the messages in {}",
                                                file_->whereabouts()));
  }
  keep ? file_->finish() : file_->discard();
  std::erase_if(closing_, [](const auto& file) { return file->await_done({}); });
  closing_.push_back(std::move(file_));
}

bool SharingGuard::in_doubt() const {
  const std::scoped_lock lock(mutex_);
  return !only_reports_ && watch_.has_doubt();
}

bool SharingGuard::must_hurry() const {
  const std::scoped_lock lock(mutex_);
  return file_->strained();
}

bool SharingGuard::link_left(bool in_a_gap) {
  std::unique_lock lock(mutex_);
  left_in_a_gap_ &= in_a_gap;
  if (++links_left_ < held_.size()) return false;
  RescueFile& file = *file_;
  lock.unlock();
  file.finish();
  file.await_done(std::chrono::seconds(5));
  lock.lock();
  departed_ = true;
  lock.unlock();
  log::error("{}", departure().value_or(""));
  left_.Set(1);
  return true;
}

std::optional<std::string> SharingGuard::departure() const {
  const std::scoped_lock lock(mutex_);
  if (!departed_) return std::nullopt;
  return fmt::format(
      "left the source, which another consumer shares: {}. The messages that were taken from it are in {}; "
      "`ringstream simulate FILE --rate max` sends them to a writer. {}Start the service again behind "
      "`ringstream relay`, or with --share-source if sharing is meant",
      sign_, file_->whereabouts(), left_in_a_gap_ ? "" : no_gap_notice);
}

void SharingGuard::shut_down() {
  const std::scoped_lock lock(mutex_);
  if (!departed_) keep_what_is_in_doubt();
}

void SharingGuard::keep_what_is_in_doubt() {
  if (only_reports_) return;
  if (!file_ && watch_.has_doubt()) open_file();
  if (!file_) return;
  close_file(true);
  for (std::deque<Taken>& held : held_) release(held);
  had_stride_ = false;
}

}  // namespace ringstream
