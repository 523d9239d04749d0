#include "sources/series/known_series.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace ringstream::tracking {

bool KnownSeries::precedes_running_series(const SeriesId& id) const {
  if (!front_is_open) return false;
  const Series& running = list.front();
  return !running.ended && !running.interrupted && id.number < running.id.number;
}

bool KnownSeries::pauses_a_link(const Series& series) const {
  return std::ranges::any_of(links, [&series](const LinkState& link) { return link.paused && link.series == &series; });
}

bool KnownSeries::was_heard_on_every_link(const Series& series) const {
  return static_cast<std::size_t>(std::popcount(series.links_heard)) == links.size();
}

/// The earliest series that a message can belong to, given the last one on its link.
KnownSeries::List::iterator KnownSeries::first_candidate(const SeriesId& id, std::size_t link, std::uint64_t position) {
  const LinkState& last = links[link];
  if (!links_can_confuse(id) || last.series == nullptr || !id.fits(last.series->id)) return list.begin();
  const auto same = std::ranges::find_if(list, [&last](const Series& series) { return &series == last.series; });
  return position > last.position || !same->id.unique.empty() ? same : std::next(same);
}

Series& KnownSeries::add(const SeriesId& id, Time now) {
  const auto fits = [&id](const ClosedSeries& one) { return id.fits(one.id); };
  const bool seen_before = precedes_running_series(id) || std::ranges::any_of(closed, fits);
  return list.emplace_back(Series{.id = id, .seen_before = seen_before, .first_heard = now});
}

/// For a message that no series from `candidate` on has room for.
Series& KnownSeries::add_after(List::const_iterator candidate, const SeriesId& id, Time now) {
  const bool passed_one = std::any_of(list.cbegin(), candidate, [&id](const Series& one) { return id.fits(one.id); });
  Series& series = add(id, now);
  series.split_off = passed_one;
  series.seen_before |= passed_one;
  // Its start gets a whole wait before it can be taken for a part of the one before it.
  if (passed_one) progress = std::max(progress, now);
  return series;
}

Series& KnownSeries::series_for_start(const SeriesId& id, std::size_t link, Time now) {
  const auto candidate = first_candidate(id, link, 0);
  const auto overtaken = std::find_if(candidate, list.end(), [&](const Series& series) {
    return series.id.fits(id) && !series.header && !is_open(series);
  });
  return overtaken != list.end() ? *overtaken : add_after(candidate, id, now);
}

/// Where a detector repeats an id, the image goes to the earliest such series that still lacks its number.
Series& KnownSeries::series_for_image(const SeriesId& id, std::uint64_t number, std::size_t link, Time now) {
  const auto candidate = first_candidate(id, link, number + 1);
  Series* latest = nullptr;
  for (auto one = candidate; one != list.end(); ++one) {
    Series& series = *one;
    if (!id.fits(series.id)) continue;
    latest = &series;
    const auto expected = series.expected();
    if ((!expected || number < *expected) && !series.order.objection(number, expected)) break;
  }
  return latest != nullptr ? *latest : add_after(candidate, id, now);
}

Series& KnownSeries::series_for_end(const SeriesId& id, std::size_t link, Time now) {
  const auto candidate = first_candidate(id, link, end_position);
  const auto running =
      std::find_if(candidate, list.end(), [&id](const Series& series) { return id.fits(series.id) && !series.ended; });
  return running != list.end() ? *running : add_after(candidate, id, now);
}

Series& KnownSeries::series_after_restart(const SeriesId& id, Time now) {
  std::erase_if(closed, [&id](const ClosedSeries& one) { return id.fits(one.id); });
  for (Series& waiting : list) {
    if (!id.fits(waiting.id)) continue;
    waiting.seen_before = waiting.split_off = false;
    waiting.times_out_of_turn = 0;
  }
  const auto waiting = std::ranges::find_if(list, [&id](const Series& series) { return id.fits(series.id); });
  return waiting != list.end() ? *waiting : add(id, now);
}

void KnownSeries::note_message(Series& series, std::size_t link, std::uint64_t position, Time now) {
  series.last_heard = now;
  series.links_heard |= std::uint64_t{1} << link;
  const Series* const previous = std::exchange(links[link].series, &series);
  const std::uint64_t step = position - std::exchange(links[link].position, position);
  series.dealt_unevenly |= previous == &series && position != end_position && step != links.size();
  links[link].paused = false;
  // A link keeps its order, so an end, or an image or two, that it has brought before an earlier series are strays.
  for (Series& other : list) {
    if (!other.was_heard_on(link) || other.id.number <= series.id.number) continue;
    other.seen_before |= !other.header && !other.order.holding();
    if (is_open(series) && (&other == previous || other.times_out_of_turn == 0)) ++other.times_out_of_turn;
  }
}

void KnownSeries::note_namesakes(Series& started) {
  if (!links_can_confuse(started.id)) return;
  for (Series& other : list) {
    if (&other != &started && other.header && other.id == started.id) other.has_namesake = started.has_namesake = true;
  }
  started.has_namesake |=
      !closed.empty() && closed.back().id == started.id && started.first_heard < closed.back().time + link_wait;
}

KnownSeries::List::iterator KnownSeries::part_of_front() {
  const Series& whole = list.front();
  const auto brings_its_start = [&](const Series& one) {
    if (whole.header || !whole.order.holding() || whole.order.lowest().frame.info.number != 0) return false;
    const bool repeats = one.order.holding() && whole.order.objection(one.order.lowest().frame.info.number, {});
    return !repeats && !(whole.ended && one.ended);
  };
  return std::find_if(std::next(list.begin()), list.end(), [&](const Series& one) {
    return one.split_off && one.id.fits(whole.id) && (!one.header || brings_its_start(one));
  });
}

void KnownSeries::close_front(Time last_message) {
  constexpr std::size_t closed_series_kept = 4096;
  Series& series = list.front();
  if (closed.size() == closed_series_kept) closed.pop_front();
  closed.push_back({std::move(series.id), last_message, series.order.next(), series.expected(), series.ended,
                    series.may_be_stray()});
  progress = std::max(progress, series.last_heard);
  for (Series& waiting : list) {
    const bool passed_over = !waiting.would_open() && waiting.id.number < closed.back().id.number;
    waiting.seen_before |= passed_over || waiting.id.fits(closed.back().id);
  }
  erase(list.begin());
  front_is_open = false;
}

void KnownSeries::erase(List::const_iterator series) {
  for (LinkState& link : links) {
    if (link.series == &*series) link.series = nullptr;
  }
  list.erase(series);
}

}  // namespace ringstream::tracking
