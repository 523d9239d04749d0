// How `SeriesTracker` tells apart series of one number that overlap on several links.

#include <algorithm>
#include <bit>

#include "server/series/series_tracker.hpp"

namespace ringstream {

/// The earliest series that a message can belong to, given the last one on its link.
SeriesTracker::SeriesList::iterator SeriesTracker::first_candidate(const SeriesId& id, std::size_t link,
                                                                   std::uint64_t position) {
  const LinkState& last = links_[link];
  if (!links_can_confuse(id) || last.series == nullptr || !id.fits(last.series->id)) return series_.begin();
  const auto same = std::ranges::find_if(series_, [&last](const Series& series) { return &series == last.series; });
  return position > last.position || !same->id.unique.empty() ? same : std::next(same);
}

/// For a message that no series from `candidate` on has room for.
SeriesTracker::Series& SeriesTracker::add_after(SeriesList::const_iterator candidate, const SeriesId& id, Time now) {
  const bool passed_one =
      std::any_of(series_.cbegin(), candidate, [&id](const Series& one) { return id.fits(one.id); });
  Series& series = add_series(id, now);
  series.split_off = passed_one;
  series.seen_before |= passed_one;
  // Its start gets a whole wait before it can be taken for a part of the one before it.
  if (passed_one) progress_ = std::max(progress_, now);
  return series;
}

void SeriesTracker::note_namesakes(Series& started) {
  if (!links_can_confuse(started.id)) return;
  for (Series& other : series_) {
    if (&other != &started && other.header && other.id == started.id) other.has_namesake = started.has_namesake = true;
  }
  started.has_namesake |=
      !closed_.empty() && closed_.back().id == started.id && started.first_heard < closed_.back().time + link_wait_;
}

/// Then each link has shown where the series begins and ends. Otherwise one may have passed from a series to the next
/// unnoticed.
bool SeriesTracker::was_dealt_in_turn(const Series& series) const {
  return !series.dealt_unevenly && static_cast<std::size_t>(std::popcount(series.links_heard)) == links_.size();
}

/// The one before it has images, and its start may be on a slower link.
bool SeriesTracker::waits_for_namesake(SeriesList::const_iterator series) const {
  return series->split_off && std::any_of(series_.begin(), series, [&series](const Series& one) {
           return series->id.fits(one.id) && one.order.holding();
         });
}

/// Once a wait of the first series has run out, what was split off from it without a second start was merely out of
/// order. Returns whether there was such a thing.
bool SeriesTracker::rejoin_front(Time now) {
  Series& whole = series_.front();
  const auto brings_its_start = [&](const Series& one) {
    if (whole.header || !whole.order.holding() || whole.order.lowest().frame.info.number != 0) return false;
    const bool repeats = one.order.holding() && whole.order.objection(one.order.lowest().frame.info.number, {});
    return !repeats && !(whole.ended && one.ended);
  };
  const auto part = std::find_if(std::next(series_.begin()), series_.end(), [&](const Series& one) {
    return one.split_off && one.id.fits(whole.id) && (!one.header || brings_its_start(one));
  });
  if (part == series_.end()) return false;
  if (part->header) {
    whole.header = part->header;
    whole.start_heard = part->start_heard;
    whole.start_link = part->start_link;
  }
  whole.ended |= part->ended;
  whole.links_heard |= part->links_heard;
  whole.last_heard = std::max(whole.last_heard, part->last_heard);
  for (const Misfit& image : part->misfits) reject(whole, image);
  while (part->order.holding()) {
    part->order.skip_gap();
    if (auto image = pop_from(*part)) add_image(whole, std::move(*image), now);
  }
  for (LinkState& link : links_) {
    if (link.series == &*part) link.series = &whole;
  }
  erase(part);
  return true;
}

}  // namespace ringstream
