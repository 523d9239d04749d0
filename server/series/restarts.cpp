// How `SeriesTracker` tells a restarted detector, whose header was lost, from leftovers of earlier series.

#include <algorithm>
#include <utility>

#include "server/series/series_tracker.hpp"

namespace ringstream {

void SeriesTracker::interrupt(bool on_every_link) {
  dismiss_suspects();
  cut_off_ |= on_every_link;
  if (front_is_open_) series_.front().interrupted = true;
}

bool SeriesTracker::resume(const SeriesId& id, Time now) {
  dismiss_suspects();
  cut_off_ = false;
  // What is sent again does not follow a link's last message.
  for (LinkState& link : links_) link.position = 0;
  bool known = false;
  for (Series& series : series_) {
    if (!series.header || !id.fits(series.id)) continue;
    series.last_heard = now;
    series.interrupted = false;
    signs_of_restart_ = 0;
    repeated_frames_ = 0;
    known = true;
  }
  for (Closed& closed : closed_) {
    if (!id.fits(closed.id)) continue;
    closed.time = now;
    known = true;
  }
  return known;
}

bool SeriesTracker::continues_after_stray(const SeriesId& id, std::uint64_t number) const {
  if (closed_.size() < (front_is_open_ ? 1U : 2U)) return false;
  const bool after_stray = front_is_open_ ? series_.front().may_be_stray() : closed_.back().may_be_stray;
  const Closed& displaced = *std::prev(closed_.end(), front_is_open_ ? 1 : 2);
  return after_stray && !displaced.ended && id.fits(displaced.id) && displaced.continues_with(number);
}

/// A sender discards what it has queued for a lost connection, so no leftover follows one. After a pause, an image that
/// seems to continue a series may as well be of a new one, and a series in two parts does less harm than two in one.
bool SeriesTracker::begins_anew_after_cut(const SeriesId& id, std::uint64_t number, Time now) const {
  if (!cut_off_ || !id.unique.empty()) return false;
  if (front_is_open_ && id.fits(series_.front().id)) {
    const Series& open = series_.front();
    const bool repeats = open.order.objection(number, std::nullopt) == "duplicate";
    return open.id.unique.empty() && (repeats || now - open.last_heard >= restart_pause);
  }
  const auto closed =
      std::find_if(closed_.rbegin(), closed_.rend(), [&id](const Closed& one) { return id.fits(one.id); });
  if (closed == closed_.rend() || !closed->id.unique.empty()) return false;
  return !closed->continues_with(number) || now - closed->time >= restart_pause;
}

/// As far as its frames allow before the third sign.
bool SeriesTracker::open_series_was_repeated(const SeriesId& id) const {
  return repeated_frames_ > 0 && front_is_open_ && id.unique.empty() && id.fits(series_.front().id) &&
         repeated_frames_ >= std::min(strays_in_a_row, series_.front().order.count());
}

bool SeriesTracker::shows_restart(const SeriesId& id, std::uint64_t number, Time now) {
  const int signs = std::exchange(signs_of_restart_, 0);
  const bool was_repeated = open_series_was_repeated(id);
  const std::uint64_t repeats = std::exchange(repeated_frames_, 0);
  const bool may_return = continues_after_stray(id, number);
  if (front_is_open_ && signs == 0 && !may_return && now - series_.front().last_heard < restart_pause) return false;
  const auto about_to_open = [this](const Series& series) { return !is_open(series) && series.would_open(); };
  if (std::ranges::any_of(series_, about_to_open)) return false;

  const auto fits = [&id](const Closed& one) { return id.fits(one.id); };
  if (front_is_open_ && id.fits(series_.front().id)) {
    if (!id.unique.empty()) return false;
    if (series_.front().order.objection(number, std::nullopt) != "duplicate") return was_repeated;
    repeated_frames_ = repeats + 1;
  } else if (const auto closed = std::find_if(closed_.rbegin(), closed_.rend(), fits); closed == closed_.rend()) {
    if (!precedes_running_series(id)) return false;
  } else if (!may_return) {
    if (now - closed->time < restart_pause) return false;
    if (!front_is_open_) return id.unique.empty();
    const bool continues = closed->continues_with(number);
    // Stray images with a higher series number have displaced it, and stopped.
    const bool displaced = continues && !closed->ended && series_.front().joined_late;
    if (!displaced && (continues || !id.unique.empty())) return false;
  }
  // The open series may only be waiting for a trigger, so a stray image or two must not cost it its header.
  constexpr int convincing_signs = 3;
  signs_of_restart_ = (signs + 1) % convincing_signs;
  return signs_of_restart_ == 0;
}

void SeriesTracker::forget(const SeriesId& id) {
  if (front_is_open_) close_front(series_.front().ended ? "end" : "superseded");
  std::erase_if(closed_, [&id](const Closed& closed) { return id.fits(closed.id); });
  for (Series& waiting : series_) {
    if (!id.fits(waiting.id)) continue;
    waiting.seen_before = waiting.split_off = false;
    waiting.times_out_of_turn = 0;
  }
}

void SeriesTracker::restart_with(const SeriesId& id, std::uint64_t number, Time now) {
  // A link keeps its order, so the new series' images are those that count up to this one.
  std::vector<IncomingImage> first_images;
  std::uint64_t next = number;
  for (auto suspect = suspects_.end(); suspect != suspects_.begin();) {
    IncomingImage& image = (--suspect)->image;
    if (!image.series.fits(id) || image.frame.info.number >= next) continue;
    next = image.frame.info.number;
    first_images.push_back(std::move(image));
    suspect = suspects_.erase(suspect);
  }
  dismiss_suspects();
  last_message_ = now;
  signs_of_restart_ = 0;
  repeated_frames_ = 0;
  forget(id);
  const auto waiting = std::ranges::find_if(series_, [&id](const Series& series) { return id.fits(series.id); });
  Series& series = waiting != series_.end() ? *waiting : add_series(id, now);
  series.kept_images = first_images.size();
  series.interrupted = series.after_cut = cut_off_;
  for (IncomingImage& image : first_images) admit(std::move(image), now);
}

void SeriesTracker::keep_suspect(IncomingImage image, Time now) {
  last_message_ = now;
  if (front_is_open_ && image.series.fits(series_.front().id)) series_.front().interrupted = false;
  suspects_.push_back({std::move(image), now});
}

void SeriesTracker::dismiss_suspects() {
  for (Suspect& stray : std::exchange(suspects_, {})) {
    admit(std::move(stray.image), stray.heard);
    advance(stray.heard);
  }
}

}  // namespace ringstream
