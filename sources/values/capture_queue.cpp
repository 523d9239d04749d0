#include "sources/values/capture_queue.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace ringstream {
namespace {

/// What a block takes beside its numbers, counted in numbers.
constexpr std::size_t capture_block_overhead = 16;
constexpr std::size_t most_waiting_armings = 4096;

std::optional<std::size_t> field_of_capture_times(const panda::Header& header) {
  for (const char* name : {"PCAP.TS_START.Value", "PCAP.TS_TRIG.Value", "PCAP.TS_END.Value"}) {
    const auto found = std::ranges::find(header.names, name);
    if (found != header.names.end()) return static_cast<std::size_t>(found - header.names.begin());
  }
  return std::nullopt;
}

void put_capture_columns(const std::vector<std::string>& names, const std::vector<double>& rows, std::size_t first,
                         std::size_t count, ValueMessage& message) {
  for (std::size_t field = 0; field < names.size(); ++field) {
    std::vector<double>& numbers = message.values[names[field]] = std::vector<double>(count);
    for (std::size_t row = 0; row < count; ++row) numbers[row] = rows[(first + row) * names.size() + field];
  }
}

}  // namespace

void CaptureQueue::add(const panda::Event& event, Time now) {
  if (std::holds_alternative<panda::Ready>(event)) connected_ = now;
  if (const auto* header = std::get_if<panda::Header>(&event)) open(*header, now);
  if (const auto* captures = std::get_if<panda::Captures>(&event)) keep(*captures, now);
  if (const auto* end = std::get_if<panda::End>(&event))
    armings_.back().state = end->is_regular() ? Arming::State::whole : Arming::State::broken;
  if (std::holds_alternative<panda::Disconnected>(event)) interrupt();
  if (armings_.size() > most_waiting_armings) {
    in_step_ = false;
    spend_first_arming();
  }
}

void CaptureQueue::open(const panda::Header& header, Time now) {
  if (!armings_.empty() && armings_.back().state == Arming::State::interrupted) {
    Arming& last = armings_.back();
    // Old firmware does not say when it was armed.
    const bool is_the_same = header.arm_time.empty() ? !rules_.runs_on && now - replay_time < connected_
                                                     : header.arm_time == last.header.arm_time;
    if (is_the_same && header.names == last.header.names) {
      last.state = Arming::State::open;
      last.next = header.missed;
      return;
    }
    last.state = Arming::State::broken;
  }
  if (!armings_.empty() && armings_.front().spent) armings_.pop_front();
  armings_.push_back({.header = header, .next = header.missed, .clock = field_of_capture_times(header)});
}

void CaptureQueue::keep(const panda::Captures& captures, Time now) {
  Arming& arming = armings_.back();
  const std::size_t width = arming.header.names.size();
  const std::uint64_t sent_from = arming.next;
  arming.next += captures.numbers.size() / width;
  const std::uint64_t first = std::max(sent_from, arming.count);
  if (arming.next <= first) return;
  arming.count = arming.next;
  if (std::exchange(arming.was_even, false)) has_late_mismatch_ = true;
  const bool is_replayed = now - replay_time < connected_;
  if (is_replayed) busy_until_ = now;
  if (!arming.began) {
    arming.began = now;
    arming.replayed = is_replayed || first > 0;
  }
  arming.newest = now;
  const auto fresh = captures.numbers.begin() + static_cast<std::ptrdiff_t>((first - sent_from) * width);
  arming.blocks.push_back(
      {.first = first, .end = arming.count, .numbers = {fresh, captures.numbers.end()}, .arrival = now});
  held_ += arming.blocks.back().numbers.size() + capture_block_overhead;
  if (arming.spent) drop_first_block(arming, losses_.unused);
  for (auto oldest = armings_.begin(); held_ > most_numbers; ++oldest) {
    while (held_ > most_numbers && !oldest->blocks.empty()) drop_first_block(*oldest, losses_.full);
  }
}

void CaptureQueue::interrupt() {
  connected_.reset();
  if (!armings_.empty() && !armings_.back().is_over()) {
    armings_.back().state = Arming::State::interrupted;
  } else if (rules_.runs_on) {
    // It stands for those that may pass unseen.
    armings_.push_back({.state = Arming::State::broken});
  }
}

void CaptureQueue::begin(std::optional<std::uint64_t> expected, bool joined_late) {
  series_ = {.expected = expected, .joined_late = joined_late};
}

void CaptureQueue::note_frame(const TriggerTimes::Frame& frame, Time arrival) {
  constexpr double longest_exposure = 86400;
  const std::uint64_t number = frame.number;
  const double exposure = frame.exposure;
  if (!series_.began) {
    series_.began = arrival;
    series_.first_frame = number;
    // The box may capture as the exposure begins.
    if (exposure > 0 && exposure < longest_exposure)
      series_.exposure = std::chrono::duration_cast<Duration>(std::chrono::duration<double>(exposure));
    const bool after_pause = series_.after_pause =
        !busy_until_ || *busy_until_ + rules_.lead + series_.exposure < arrival;
    if (after_pause) lag_ = {};
    if (rules_.runs_on && after_pause && in_step_ && busy_until_ && left_over(*busy_until_ + grace()) > 0)
      has_late_mismatch_ = true;
    if (rules_.runs_on && after_pause && number == 0) count_from(arrival - rules_.lead - series_.exposure);
    if (series_.joined_late && number > 0) in_step_ = false;
    if (rules_.runs_on && !in_step_) series_.doubt = "the count was lost, and begins anew only after a pause";
  }
  ++series_.frames_seen;
  if (number >= series_.reached) {
    series_.reached = number + 1;
    series_.newest = frame;
    series_.newest_arrival = arrival;
  }
  busy_until_ = std::max(arrival, busy_until_.value_or(arrival));
}

void CaptureQueue::count_from(Time earliest) {
  in_step_ = true;
  while (!armings_.empty()) {
    Arming& arming = armings_.front();
    while (!arming.blocks.empty() && arming.blocks.front().arrival < earliest) drop_first_block(arming, losses_.unused);
    if (!arming.blocks.empty() || !arming.is_over()) {
      position_ = arming.blocks.empty() ? arming.count : arming.blocks.front().first;
      // Captures may have passed unseen.
      in_step_ = arming.state != Arming::State::interrupted;
      return;
    }
    armings_.pop_front();
  }
  position_ = 0;
  in_step_ = connected_.has_value();
}

std::string_view CaptureQueue::objection_to(const Arming& arming) const {
  const Time frame = series_.began.value_or(Time());
  const Time capture = arming.began.value_or(Time());
  const bool from_its_start = series_.first_frame == 0;
  if (series_.is_contested) return "two armings fit it";
  if (arming.replayed && from_its_start && capture < frame) return "the box was capturing before it was reached";
  if ((from_its_start ? capture : arming.newest) + lag_ + rules_.lead + series_.exposure < frame)
    return "the last captures came more than panda_lead before its first frame";
  if (!unserved_) return {};
  const Duration after_last = capture - unserved_->began.value_or(Time());
  const bool fits_last = unserved_->expected == series_.expected || after_last < std::chrono::abs(frame - capture);
  if (fits_last && after_last < rules_.wait + rules_.lead) return "they may be those of the series before, come late";
  return {};
}

bool CaptureQueue::is_suspect(const Arming& arming) const {
  return series_.first_frame == 0 && arming.is_over() && (series_.after_pause || series_.expected != arming.count) &&
         arming.newest + lag_ + series_.exposure + nearness < series_.began;
}

bool CaptureQueue::has_rival() const {
  return std::any_of(armings_.begin() + 1, armings_.end(), [this](const Arming& other) {
    return other.began && *other.began > armings_.front().newest + nearness / 2 &&
           *other.began + series_.exposure + nearness > series_.began && *other.began - nearness < series_.began;
  });
}

void CaptureQueue::claim(Time now) {
  series_.undecided_until.reset();
  while (!armings_.empty() && !armings_.front().spent) {
    const Arming& arming = armings_.front();
    if (!arming.began && !arming.is_over()) return;
    if (arming.began) {
      if (!arming.replayed && *arming.began - rules_.wait > series_.began) return;
      series_.doubt = objection_to(arming);
      if (series_.doubt.empty() && is_suspect(arming)) {
        const Time decided_by = series_.began.value_or(now) + std::min<Duration>(nearness, rules_.wait);
        if (has_rival()) {
          // Only its length can show that it was not for this series. Otherwise the frames may merely be slow.
          series_.is_contested = series_.is_contested || series_.expected.value_or(arming.count) == arming.count;
          spend_first_arming();
          continue;
        }
        if (now < decided_by) {
          series_.undecided_until = decided_by;
          return;
        }
      }
      in_step_ = series_.doubt.empty();
      position_ = 0;
      if (in_step_) return;
    }
    spend_first_arming();
  }
}

bool CaptureQueue::go_to_next_arming() {
  const Arming& arming = armings_.front();
  if (arming.state == Arming::State::broken || series_.times.is_searching()) return false;
  series_.times.restart();
  series_.given += arming.count - std::min(arming.count, position_);
  position_ = 0;
  armings_.pop_front();
  return true;
}

bool CaptureQueue::pass_over_single(Arming& arming, std::vector<ValueMessage>& messages) {
  if (!arming.clock) return false;
  const Block& block = arming.blocks.front();
  const std::vector<std::string>& names = arming.header.names;
  const double time = block.numbers[(position_ - block.first) * names.size() + *arming.clock];
  const TriggerTimes::Match match = series_.times.compare(series_.newest, time);
  if (match == TriggerTimes::Match::together) return false;
  series_.first_slip = series_.first_slip.value_or(series_.given);
  if (match == TriggerTimes::Match::capture_is_earlier) {
    ++series_.frameless_captures;
    if (++position_ == block.end) drop_first_block(arming, losses_.unused);
    return true;
  }
  ++series_.captureless_frames;
  ValueMessage& message = messages.emplace_back(ValueMessage{.frame = series_.given++});
  for (const std::string& name : names) message.values[name] = {std::numeric_limits<double>::quiet_NaN()};
  return true;
}

std::vector<ValueMessage> CaptureQueue::take(std::uint64_t end, Time now) {
  std::vector<ValueMessage> messages;
  if (!series_.began) return messages;
  // What follows the last frame that came may be the next series'.
  if (rules_.runs_on) end = std::min(end, series_.reached);
  if (!in_step_ && !rules_.runs_on && !series_.last_capture) claim(now);
  while (in_step_ && series_.given < end && !armings_.empty()) {
    Arming& arming = armings_.front();
    if (arming.blocks.empty()) {
      if (!rules_.runs_on || !arming.is_over()) break;
      in_step_ = go_to_next_arming();
      continue;
    }
    Block& block = arming.blocks.front();
    const bool is_there = position_ >= block.first;
    std::uint64_t count = std::min((is_there ? block.end : block.first) - position_, end - series_.given);
    // Only the newest frame's time is known. Those before it were lost, or have stopped waiting.
    const std::uint64_t timed = series_.newest.number;
    if (series_.given <= timed) count = std::min(count, std::max<std::uint64_t>(timed - series_.given, 1));
    if (is_there && series_.given == timed && pass_over_single(arming, messages)) continue;
    if (is_there) {
      ValueMessage& message = messages.emplace_back(ValueMessage{.frame = series_.given});
      if (block.taken == 0) message.units = arming.header.units;
      put_capture_columns(arming.header.names, block.numbers, position_ - block.first, count, message);
      block.taken += count;
      series_.last_capture = block.arrival;
    }
    position_ += count;
    series_.given += count;
    if (position_ == block.end) drop_first_block(arming, losses_.unused);
  }
  return messages;
}

std::optional<CaptureQueue::Time> CaptureQueue::awaited_until() const {
  if (series_.undecided_until) return series_.undecided_until;
  const bool may_come = connected_ && !series_.is_contested && (in_step_ || !rules_.runs_on);
  if (!may_come || series_.last_capture || series_.frames_seen > ValueStore::most_misses) return std::nullopt;
  return Time::max();
}

std::uint64_t CaptureQueue::left_over(Time by) const {
  std::uint64_t count = 0;
  for (const Arming& arming : armings_) {
    const std::uint64_t next = &arming == &armings_.front() ? position_ : 0;
    for (const Block& block : arming.blocks) {
      if (block.arrival > by) return count;
      count += block.end - std::clamp(next, block.first, block.end);
    }
  }
  return count;
}

std::optional<CaptureQueue::Time> CaptureQueue::unsettled_until(bool is_followed) const {
  constexpr std::chrono::seconds longest_wait(5);
  if (!in_step_ || !series_.last_capture || armings_.empty() || (rules_.runs_on && is_followed)) return std::nullopt;
  const Time by = series_.newest_arrival + grace();
  // They are the next series' if that begins soon enough.
  if (rules_.runs_on && rules_.lead <= longest_wait && left_over(by) > 0) return series_.newest_arrival + rules_.lead;
  if ((rules_.runs_on ? armings_.back() : armings_.front()).is_over()) return std::nullopt;
  return by;
}

std::string CaptureQueue::mismatch_of_counts(bool is_followed, Time now) const {
  if (!in_step_ || !series_.last_capture) return {};
  // Announced frames that never came do not count, since that is how a missed trigger looks.
  std::uint64_t served = series_.given;
  if (!rules_.runs_on) {
    served += armings_.front().count - std::min(armings_.front().count, position_);
  } else if (!is_followed && now >= series_.newest_arrival + rules_.lead) {
    served += left_over(series_.newest_arrival + grace());
  }
  if (served == series_.reached) return {};
  const std::uint64_t captures = served + series_.frameless_captures - series_.captureless_frames;
  return fmt::format("the PandABox has sent {} captures for {} frames, so frames{} may have the values of others",
                     captures, series_.reached,
                     rules_.runs_on && !series_.after_pause ? " of this scan's series so far" : "");
}

CaptureQueue::Verdict CaptureQueue::end(bool is_followed, Time now) {
  Verdict verdict{.mismatch = mismatch_of_counts(is_followed, now)};
  const Series series = std::exchange(series_, {});
  if (!series.began) return verdict;
  const bool is_even = verdict.mismatch.empty();
  if (series.first_slip) {
    verdict.mismatch = fmt::format(
        "from frame {} on, the times show {} captures of the PandABox without a frame, which are left out, and {} "
        "frames without a capture, which have NaN{}{}",
        *series.first_slip, series.frameless_captures, series.captureless_frames, is_even ? "" : "; ",
        verdict.mismatch);
  }
  if (rules_.runs_on) {
    in_step_ = in_step_ && is_even && !series.times.is_searching();
    // What is left over must not begin the next count.
    for (Arming& arming : armings_) {
      while (!is_even && !arming.blocks.empty() && arming.blocks.front().arrival <= series.newest_arrival + grace())
        drop_first_block(arming, losses_.unused);
    }
    // Frames that are lacking at the end may have had captures or not.
    in_step_ = in_step_ && series.given == series.reached && series.expected.value_or(series.reached) == series.reached;
  } else if (std::exchange(in_step_, false)) {
    armings_.front().was_even = is_even && series.last_capture;
    spend_first_arming();
  }
  if (series.last_capture) {
    unserved_.reset();
    const bool is_whole = series.given >= series.reached;
    lag_ = is_whole ? std::max(Duration(), busy_until_.value_or(Time()) - *series.last_capture) : Duration();
    return verdict;
  }
  unserved_ = series;
  lag_ = {};
  verdict.lack = series.doubt;
  if (verdict.lack.empty()) verdict.lack = connected_ ? "none came within values_wait" : "the box cannot be reached";
  return verdict;
}

void CaptureQueue::drop_first_block(Arming& arming, std::uint64_t& loss) {
  const Block& block = arming.blocks.front();
  loss += block.numbers.size() - block.taken * arming.header.names.size();
  held_ -= block.numbers.size() + capture_block_overhead;
  arming.blocks.pop_front();
}

void CaptureQueue::spend_first_arming() {
  Arming& arming = armings_.front();
  while (!arming.blocks.empty()) drop_first_block(arming, losses_.unused);
  arming.spent = true;
  // One that goes on is kept, so that its further captures are not taken for a new one's.
  if (arming.is_over()) armings_.pop_front();
}

}  // namespace ringstream
