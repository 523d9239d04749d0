#include "server/series/series_tracker.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

namespace ringstream {
namespace {

constexpr std::size_t closed_series_kept = 4096;
constexpr std::chrono::seconds lone_frame_wait{5};

double seconds_of(const Ticks& ticks, const SeriesHeader& header, const Ticks& origin = {}) {
  const auto rate = [&header](const Ticks& reading) {
    return reading.per_second == 0 ? header.ticks_per_second : static_cast<double>(reading.per_second);
  };
  if (origin.count != 0 && origin.per_second != ticks.per_second) {
    return static_cast<double>(ticks.count) / rate(ticks) - static_cast<double>(origin.count) / rate(origin);
  }
  return static_cast<double>(static_cast<std::int64_t>(ticks.count - origin.count)) / rate(ticks);
}

/// The default channel is the first that the start names, whose mask is used. An image's map may have any order. False
/// if the image lacks it, and another channel would pass for it.
bool put_default_channel_first(std::vector<ChannelImage>& channels, const SeriesHeader& header) {
  if (channels.empty() || header.channels.empty()) return true;
  const ChannelHeader& wanted = header.channels.front();
  if (wanted.name.empty() || channels.front().channel.empty()) return true;
  const auto found = std::ranges::find(channels, wanted.name, &ChannelImage::channel);
  if (found == channels.end()) return header.channels.size() == 1 && !wanted.mask;
  std::rotate(channels.begin(), found, std::next(found));
  return true;
}

/// For a series without a start: it names the channels, so that each can be given its mask. The nameless one at the end
/// rules out no other.
std::shared_ptr<SeriesHeader> header_from_image(const IncomingImage& image) {
  auto header = std::make_shared<SeriesHeader>();
  for (const ChannelImage& channel : image.frame.channels) {
    if (!channel.channel.empty()) header->channels.push_back({.name = channel.channel});
  }
  header->channels.emplace_back();
  return header;
}

}  // namespace

SeriesTracker::SeriesTracker(SeriesOutput& output, std::size_t links, Time::duration wait)
    : output_(output), gap_wait_(wait), link_wait_(links > 1 ? wait : Time::duration::zero()), links_(links) {}

bool SeriesTracker::precedes_running_series(const SeriesId& id) const {
  if (!front_is_open_) return false;
  const Series& running = series_.front();
  return !running.ended && !running.interrupted && id.number < running.id.number;
}

SeriesTracker::Series& SeriesTracker::add_series(const SeriesId& id, Time now) {
  const auto fits = [&id](const Closed& closed) { return id.fits(closed.id); };
  const bool seen_before = precedes_running_series(id) || std::ranges::any_of(closed_, fits);
  return series_.emplace_back(Series{.id = id, .seen_before = seen_before, .first_heard = now});
}

void SeriesTracker::hear(Series& series, std::size_t link, std::uint64_t position, Time now) {
  cut_off_ = false;
  series.last_heard = last_message_ = now;
  series.links_heard |= std::uint64_t{1} << link;
  const Series* const previous = std::exchange(links_[link].series, &series);
  const std::uint64_t step = position - std::exchange(links_[link].position, position);
  series.dealt_unevenly |= previous == &series && position != end_position && step != links_.size();
  links_[link].paused = false;
  // A link keeps its order, so an end, or an image or two, that it has brought before an earlier series are strays.
  for (Series& other : series_) {
    if (!other.was_heard_on(link) || other.id.number <= series.id.number) continue;
    other.seen_before |= !other.header && !other.order.holding();
    if (is_open(series) && (&other == previous || other.times_out_of_turn == 0)) ++other.times_out_of_turn;
  }
}

void SeriesTracker::note_pause(std::size_t link) { links_[link].paused = true; }

bool SeriesTracker::pauses_a_link(const Series& series) const {
  return std::ranges::any_of(links_,
                             [&series](const LinkState& link) { return link.paused && link.series == &series; });
}

void SeriesTracker::start(StartMessage start, std::size_t link, Time now) {
  dismiss_suspects();
  const auto candidate = first_candidate(start.series, link, 0);
  const auto overtaken = std::find_if(candidate, series_.end(), [&](const Series& series) {
    return series.id.fits(start.series) && !series.header && !is_open(series);
  });
  Series& series = overtaken != series_.end() ? *overtaken : add_after(candidate, start.series, now);
  series.id = start.series;
  series.header = std::make_shared<SeriesHeader>(std::move(start.header));
  series.start_heard = now;
  series.start_link = link;
  links_[link].held_bytes += series.header->held_bytes();
  signs_of_restart_ = 0;
  repeated_frames_ = 0;
  note_namesakes(series);
  hear(series, link, 0, now);
  advance(now);
}

/// Where a detector repeats an id, the image goes to the earliest such series that still lacks its number.
SeriesTracker::Series& SeriesTracker::series_for_image(const SeriesId& id, std::uint64_t number, std::size_t link,
                                                       Time now) {
  const auto candidate = first_candidate(id, link, number + 1);
  Series* latest = nullptr;
  for (auto one = candidate; one != series_.end(); ++one) {
    Series& series = *one;
    if (!id.fits(series.id)) continue;
    latest = &series;
    const auto expected = series.expected();
    if ((!expected || number < *expected) && !series.order.objection(number, expected)) break;
  }
  return latest != nullptr ? *latest : add_after(candidate, id, now);
}

void SeriesTracker::image(IncomingImage image, Time now) {
  const std::uint64_t number = image.frame.info.number;
  const bool restarted = begins_anew_after_cut(image.series, number, now) || shows_restart(image.series, number, now);
  if (!restarted && signs_of_restart_ > 0 && links_.size() == 1) {
    keep_suspect(std::move(image), now);
  } else {
    if (restarted) restart_with(image.series, number, now);
    dismiss_suspects();
    admit(std::move(image), now);
  }
  advance(now);
}

void SeriesTracker::admit(IncomingImage image, Time now) {
  const std::uint64_t number = image.frame.info.number;
  Series& series = series_for_image(image.series, number, image.link, now);
  hear(series, image.link, number + 1, now);
  series.interrupted &= series.after_cut && series.order.count() < strays_in_a_row;
  add_image(series, std::move(image), now);
}

void SeriesTracker::add_image(Series& series, IncomingImage image, Time now) {
  const std::uint64_t number = image.frame.info.number;
  if (const auto objection = series.order.objection(number, series.expected())) {
    if (*objection == "late") series.order.note_late(number);
    reject(series, {.reason = *objection, .series = series.id.number, .frame = number});
  } else {
    links_[image.link].held_bytes += image.frame.held_bytes();
    series.order.add(std::move(image), now);
    if (is_open(series)) release_frames();
  }
}

void SeriesTracker::unnumbered_image(const std::optional<SeriesId>& id, std::string_view reason) {
  const auto series = std::ranges::find_if(series_, [&id](const Series& one) { return !id || id->fits(one.id); });
  if (series == series_.end()) {
    output_.reject_stray({.reason = reason});
  } else {
    reject(*series, {.reason = reason, .series = series->id.number});
  }
}

void SeriesTracker::reject(Series& series, const Misfit& image) {
  if (is_open(series)) {
    output_.reject_in_series(image);
  } else {
    series.misfits.push_back(image);
  }
}

void SeriesTracker::end(const SeriesId& id, std::size_t link, Time now) {
  if (open_series_was_repeated(id)) restart_with(id, end_position, now);
  dismiss_suspects();
  const auto candidate = first_candidate(id, link, end_position);
  const auto running = std::find_if(candidate, series_.end(),
                                    [&id](const Series& series) { return id.fits(series.id) && !series.ended; });
  Series& series = running != series_.end() ? *running : add_after(candidate, id, now);
  series.ended = true;
  hear(series, link, end_position, now);
  advance(now);
}

std::optional<SeriesTracker::Time> SeriesTracker::closing_time() const {
  const Series& series = series_.front();
  if (series.ended) {
    const bool all_here = series.expected() && series.order.next() >= *series.expected() && !series.order.holding();
    // A source that has repeated this number may do so again, and that must show before the series is called whole.
    const bool may_be_mixed = links_can_confuse(series.id) && !series.has_namesake && !was_dealt_in_turn(series) &&
                              !closed_.empty() && closed_.back().id == series.id;
    return all_here && !may_be_mixed ? Time::min() : end_of_wait(series.last_heard);
  }
  const auto successor = std::find_if(std::next(series_.begin()), series_.end(), std::mem_fn(&Series::would_open));
  if (successor == series_.end()) return std::nullopt;
  return end_of_wait(std::max(series.last_heard, successor->first_heard));
}

std::optional<SeriesTracker::Step> SeriesTracker::opening_step() const {
  // Detectors count up, so of the waiting series the one whose number follows soonest was sent first.
  const std::uint64_t last_number = closed_.empty() ? 0 : closed_.back().id.number;
  auto next = series_.end();
  for (auto series = series_.begin(); series != series_.end(); ++series) {
    if (!series->would_open() || waits_for_namesake(series)) continue;
    if (next == series_.end() || series->id.number - last_number < next->id.number - last_number) next = series;
  }
  if (next == series_.end()) return std::nullopt;
  const bool follows = !closed_.empty() && next->id.number - last_number <= 1;
  const bool on_every_link = static_cast<std::size_t>(std::popcount(next->links_heard)) == links_.size();
  const bool at_once = next->header && (follows || on_every_link);
  return Step{at_once ? Time::min() : end_of_wait(next->first_heard), Step::Kind::open, next};
}

SeriesTracker::Step SeriesTracker::step_of_split_off(SeriesList::const_iterator series) const {
  // Its start comes after all that a slower link has of the series before it.
  const bool of_front = series->id.fits(series_.front().id) && (front_is_open_ || series_.front().would_open());
  const Time heard = std::max(series->first_heard, of_front ? series_.front().last_heard : Time::min());
  return {end_of_wait(heard), of_front ? Step::Kind::rejoin : Step::Kind::discard, series};
}

std::optional<SeriesTracker::Step> SeriesTracker::next_step(bool spares_lone_ends) const {
  std::optional<Step> earliest = front_is_open_ ? std::nullopt : opening_step();
  const auto consider = [&earliest](const Step& step) {
    if (!earliest || step.due < earliest->due) earliest = step;
  };
  if (!suspects_.empty()) consider({suspects_.back().heard + restart_pause, Step::Kind::dismiss});
  auto early_end = series_.end();
  for (auto series = series_.begin(); series != series_.end(); ++series) {
    if (is_open(*series) || series->would_open() || (spares_lone_ends && !series->order.holding())) continue;
    if (series->split_off) {
      consider(step_of_split_off(series));
    } else if (series->is_stale() || links_.size() == 1) {
      consider({series->first_heard + link_wait_, Step::Kind::discard, series});
    } else if (early_end == series_.end()) {
      early_end = series;
    }
  }
  if (front_is_open_) {
    const FrameOrder& order = series_.front().order;
    // The frames that a paused link has yet to read come only once the gap is given up.
    const bool more_behind_gap = order.holding() && pauses_a_link(series_.front());
    // Its number may be wrong, and following it would make every frame before it late.
    const bool doubtful = order.holds_doubtful_number() && !more_behind_gap;
    const auto wait = doubtful ? std::max<Time::duration>(gap_wait_, lone_frame_wait) : gap_wait_;
    if (order.holding()) consider({std::max(order.stuck_since(), progress_) + wait, Step::Kind::skip_gap});
    if (const auto due = closing_time(); due && !more_behind_gap) consider({*due, Step::Kind::close});
  }
  if (earliest || early_end == series_.end()) return earliest;
  // The rest of its series may follow whatever still comes or waits.
  const Time heard = front_is_open_ ? series_.front().last_heard : Time::min();
  return Step{end_of_wait(std::max(early_end->first_heard, heard)), Step::Kind::discard, early_end};
}

void SeriesTracker::take(const Step& step, Time now) {
  switch (step.kind) {
    case Step::Kind::discard:
      series_.splice(series_.end(), series_, step.series);
      discard_last();
      break;
    case Step::Kind::skip_gap:
      if (!rejoin_front(now)) skip_front_gap(now);
      break;
    case Step::Kind::rejoin:
      rejoin_front(now);
      break;
    case Step::Kind::close:
      if (step.due != Time::min() && rejoin_front(now)) break;
      close_front(series_.front().ended ? "end" : "superseded");
      break;
    case Step::Kind::open:
      series_.splice(series_.begin(), series_, step.series);
      if (series_.front().header || !rejoin_front(now)) open_front(now);
      break;
    case Step::Kind::dismiss:
      dismiss_suspects();
      break;
  }
}

void SeriesTracker::advance(Time now) {
  for (auto step = next_step(); step && step->due <= now; step = next_step()) take(*step, now);
}

std::optional<SeriesTracker::Time> SeriesTracker::deadline() const {
  const auto step = next_step();
  return step ? std::optional(step->due) : std::nullopt;
}

bool SeriesTracker::is_series_ahead(std::size_t link) const {
  // Series that wait for stragglers close at this many to a wait.
  const std::ptrdiff_t most_series = std::max<std::ptrdiff_t>(32, 1024 / std::ssize(links_));
  const auto heard = [link](const Series& series) { return series.was_heard_on(link); };
  return std::ssize(series_) > most_series && std::ranges::count_if(series_, heard) > most_series;
}

bool SeriesTracker::hurry(Time now) {
  // An end that has overtaken the rest of its series holds no memory, so it is given up last.
  auto step = next_step(true);
  if (!step) step = next_step();
  if (step) take(*step, now);
  return step.has_value();
}

void SeriesTracker::shut_down() {
  while (hurry(last_message_)) continue;
  if (front_is_open_) close_front("shutdown");
}

void SeriesTracker::skip_front_gap(Time now) {
  Series& series = series_.front();
  const auto is_blocked = [&series](const LinkState& link) {
    return link.paused && link.series == &series && link.held_bytes > 0;
  };
  const auto blocked = std::ranges::count_if(links_, is_blocked);
  if (pauses_a_link(series)) series.last_heard = now;
  output_.skip(series.order.skip_gap());
  release_frames();
  // What a freed link has yet to read may fill the next gap.
  if (std::ranges::count_if(links_, is_blocked) < blocked) progress_ = now;
}

void SeriesTracker::open_front(Time now) {
  Series& series = series_.front();
  front_is_open_ = true;
  series.joined_late = !series.header;
  if (series.joined_late) {
    series.header = header_from_image(series.order.lowest());
    series.order.skip_gap();
  } else {
    links_[series.start_link].held_bytes -= series.header->held_bytes();
  }
  if (series.header->fields_json.empty()) series.header->ticks_per_second = output_.assumed_ticks_per_second();
  progress_ = std::max(progress_, pauses_a_link(series) ? now : series.start_heard);
  output_.begin({.id = {.series = series.id.number},
                 .expected = series.expected(),
                 .joined_late = series.joined_late,
                 .header = series.header});
  for (const Misfit& image : std::exchange(series.misfits, {})) output_.reject_in_series(image);
  release_frames();
}

void SeriesTracker::close_front(std::string_view reason) {
  Series& series = series_.front();
  while (series.order.holding()) {
    output_.skip(series.order.skip_gap());
    release_frames();
  }
  Ending ending{.reason = std::string(reason),
                .missing = series.order.missing(),
                .lacks_first_frames = series.order.first().value_or(0) != 0};
  if (series.has_namesake && !was_dealt_in_turn(series)) {
    ending.error =
        "another series of this number came at the same time on several links, and their frames cannot be "
        "told apart; use one link, or number the series differently";
  }
  output_.end(std::move(ending));
  if (closed_.size() == closed_series_kept) closed_.pop_front();
  closed_.push_back({std::move(series.id), last_message_, series.order.next(), series.expected(), series.ended,
                     series.may_be_stray()});
  progress_ = std::max(progress_, series.last_heard);
  for (Series& waiting : series_) {
    const bool passed_over = !waiting.would_open() && waiting.id.number < closed_.back().id.number;
    waiting.seen_before |= passed_over || waiting.id.fits(closed_.back().id);
  }
  erase(series_.begin());
  front_is_open_ = false;
}

void SeriesTracker::discard_last() {
  Series& series = series_.back();
  for (const Misfit& image : series.misfits) output_.reject_stray(image);
  while (series.order.holding()) {
    series.order.skip_gap();
    output_.reject_stray({.reason = "stale", .series = series.id.number, .frame = pop_from(series)->frame.info.number});
  }
  erase(std::prev(series_.end()));
}

void SeriesTracker::erase(SeriesList::const_iterator series) {
  for (LinkState& link : links_) {
    if (link.series == &*series) link.series = nullptr;
  }
  series_.erase(series);
}

std::optional<IncomingImage> SeriesTracker::pop_from(Series& series) {
  std::optional<IncomingImage> image = series.order.pop();
  if (image) links_[image->link].held_bytes -= image->frame.held_bytes();
  return image;
}

void SeriesTracker::release_frames() {
  Series& series = series_.front();
  const SeriesHeader& header = *series.header;
  while (auto image = pop_from(series)) {
    FrameInfo& info = image->frame.info;
    if (!put_default_channel_first(image->frame.channels, header)) image->fault = "missing_channel";
    if (!image->fault.empty()) {
      output_.lose({.number = info.number, .kind = LostFrame::Kind::rejected, .reason = image->fault});
      continue;
    }
    if (image->start) {
      if (!series.time_origin) series.time_origin = image->start;
      info.time = seconds_of(*image->start, header, *series.time_origin);
    }
    info.exposure = image->exposure ? seconds_of(*image->exposure, header)
                                    : header.exposure.value_or(std::numeric_limits<double>::quiet_NaN());
    output_.submit(std::move(image->frame));
  }
}

}  // namespace ringstream
