#include "sources/series/waits.hpp"

#include <algorithm>
#include <functional>

namespace ringstream::tracking {
namespace {

using Place = KnownSeries::List::const_iterator;

Time end_of_wait(const KnownSeries& known, Time since) { return std::max(since, known.progress) + known.link_wait; }

/// The one before it has images, and its start may be on a slower link.
bool waits_for_namesake(const KnownSeries& known, Place series) {
  return series->split_off && std::any_of(known.list.begin(), series, [&series](const Series& one) {
           return series->id.fits(one.id) && one.order.holding();
         });
}

std::optional<Step> opening_step(const KnownSeries& known) {
  // Detectors count up, so of the waiting series the one whose number follows soonest was sent first.
  const std::uint64_t last_number = known.closed.empty() ? 0 : known.closed.back().id.number;
  const auto none = known.list.end();
  auto next = none;
  for (auto series = known.list.begin(); series != none; ++series) {
    if (!series->would_open() || waits_for_namesake(known, series)) continue;
    if (next == none || series->id.number - last_number < next->id.number - last_number) next = series;
  }
  if (next == none) return std::nullopt;
  const bool follows = !known.closed.empty() && next->id.number - last_number <= 1;
  const bool at_once = next->header && (follows || known.was_heard_on_every_link(*next));
  return Step{at_once ? Time::min() : end_of_wait(known, next->first_heard), Step::Kind::open, next};
}

Step step_of_split_off(const KnownSeries& known, Place series) {
  // Its start comes after all that a slower link has of the series before it.
  const Series& front = known.list.front();
  const bool of_front = series->id.fits(front.id) && (known.front_is_open || front.would_open());
  const Time heard = std::max(series->first_heard, of_front ? front.last_heard : Time::min());
  return {end_of_wait(known, heard), of_front ? Step::Kind::rejoin : Step::Kind::discard, series};
}

std::optional<Time> closing_time(const KnownSeries& known) {
  const Series& series = known.list.front();
  if (series.ended) {
    const bool all_here = series.expected() && series.order.next() >= *series.expected() && !series.order.holding();
    // A source that has repeated this number may do so again, and that must show before the series is called whole.
    const bool may_be_mixed = known.links_can_confuse(series.id) && !series.has_namesake &&
                              !known.was_dealt_in_turn(series) && !known.closed.empty() &&
                              known.closed.back().id == series.id;
    return all_here && !may_be_mixed ? Time::min() : end_of_wait(known, series.last_heard);
  }
  const auto successor =
      std::find_if(std::next(known.list.begin()), known.list.end(), std::mem_fn(&Series::would_open));
  if (successor == known.list.end()) return std::nullopt;
  return end_of_wait(known, std::max(series.last_heard, successor->first_heard));
}

std::optional<Step> step_of_open_series(const KnownSeries& known) {
  constexpr std::chrono::seconds lone_frame_wait{5};
  const FrameOrder& order = known.list.front().order;
  std::optional<Step> step;
  if (order.holding()) {
    // The frames that a paused link has yet to read come only once the gap is given up.
    const bool more_behind_gap = known.pauses_a_link(known.list.front());
    // Its number may be wrong, and following it would make every frame before it late.
    const bool doubtful = order.holds_doubtful_number() && !more_behind_gap;
    const auto wait = doubtful ? std::max<Time::duration>(known.gap_wait, lone_frame_wait) : known.gap_wait;
    step = Step{std::max(order.stuck_since(), known.progress) + wait, Step::Kind::skip_gap};
    if (more_behind_gap) return step;
  }
  const std::optional<Time> closing = closing_time(known);
  if (closing && (!step || *closing < step->due)) step = Step{*closing, Step::Kind::close};
  return step;
}

}  // namespace

std::optional<Step> next_step(const KnownSeries& known, std::optional<Time> suspects_due, bool spares_lone_ends) {
  std::optional<Step> earliest = known.front_is_open ? std::nullopt : opening_step(known);
  const auto consider = [&earliest](const Step& step) {
    if (!earliest || step.due < earliest->due) earliest = step;
  };
  if (suspects_due) consider({*suspects_due, Step::Kind::dismiss_suspects});
  auto early_end = known.list.end();
  for (auto series = known.list.begin(); series != known.list.end(); ++series) {
    if (known.is_open(*series) || series->would_open() || (spares_lone_ends && !series->order.holding())) continue;
    if (series->split_off) {
      consider(step_of_split_off(known, series));
    } else if (series->is_stale() || known.links.size() == 1) {
      consider({series->first_heard + known.link_wait, Step::Kind::discard, series});
    } else if (early_end == known.list.end()) {
      early_end = series;
    }
  }
  if (const auto step = known.front_is_open ? step_of_open_series(known) : std::nullopt) consider(*step);
  if (earliest || early_end == known.list.end()) return earliest;
  // The rest of its series may follow whatever still comes or waits.
  const Time heard = known.front_is_open ? known.list.front().last_heard : Time::min();
  return Step{end_of_wait(known, std::max(early_end->first_heard, heard)), Step::Kind::discard, early_end};
}

}  // namespace ringstream::tracking
