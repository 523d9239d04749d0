#include "sources/series/restarts.hpp"

#include <algorithm>

namespace ringstream::tracking {

RestartWatch::Verdict RestartWatch::judge(const SeriesId& id, std::uint64_t number, Time now) {
  if (begins_anew_after_cut(id, number, now) || shows_restart(id, number, now)) return Verdict::restart;
  return signs_ > 0 && known_.links.size() == 1 ? Verdict::suspect : Verdict::ordinary;
}

void RestartWatch::forget_signs() {
  signs_ = 0;
  repeated_frames_ = 0;
}

const ClosedSeries* RestartWatch::last_closed(const SeriesId& id) const {
  const auto found = std::find_if(known_.closed.rbegin(), known_.closed.rend(),
                                  [&id](const ClosedSeries& one) { return id.fits(one.id); });
  return found == known_.closed.rend() ? nullptr : &*found;
}

bool RestartWatch::continues_after_stray(const SeriesId& id, std::uint64_t number) const {
  const bool open = known_.front_is_open;
  if (known_.closed.size() < (open ? 1U : 2U)) return false;
  const bool after_stray = open ? known_.list.front().may_be_stray() : known_.closed.back().may_be_stray;
  const ClosedSeries& displaced = *std::prev(known_.closed.end(), open ? 1 : 2);
  return after_stray && !displaced.ended && id.fits(displaced.id) && displaced.continues_with(number);
}

/// A sender discards what it has queued for a lost connection, so no leftover follows one. After a pause, an image that
/// seems to continue a series may as well be of a new one, and a series in two parts does less harm than two in one.
bool RestartWatch::begins_anew_after_cut(const SeriesId& id, std::uint64_t number, Time now) const {
  if (!cut_off_ || !id.unique.empty()) return false;
  if (fits_open_series(id)) {
    const Series& open = known_.list.front();
    const bool repeats = open.order.objection(number, std::nullopt) == "duplicate";
    return open.id.unique.empty() && (repeats || now - open.last_heard >= restart_pause);
  }
  const ClosedSeries* const closed = last_closed(id);
  if (closed == nullptr || !closed->id.unique.empty()) return false;
  return !closed->continues_with(number) || now - closed->time >= restart_pause;
}

bool RestartWatch::open_series_was_repeated(const SeriesId& id) const {
  return repeated_frames_ > 0 && id.unique.empty() && fits_open_series(id) &&
         repeated_frames_ >= std::min(strays_in_a_row, known_.list.front().order.count());
}

bool RestartWatch::shows_restart(const SeriesId& id, std::uint64_t number, Time now) {
  const int signs = std::exchange(signs_, 0);
  const bool was_repeated = open_series_was_repeated(id);
  const std::uint64_t repeats = std::exchange(repeated_frames_, 0);
  const bool may_return = continues_after_stray(id, number);
  const Series* const open = known_.front_is_open ? &known_.list.front() : nullptr;
  if (open != nullptr && signs == 0 && !may_return && now - open->last_heard < restart_pause) return false;
  const auto about_to_open = [open](const Series& series) { return &series != open && series.would_open(); };
  if (std::ranges::any_of(known_.list, about_to_open)) return false;

  if (open != nullptr && id.fits(open->id)) {
    if (!id.unique.empty()) return false;
    if (open->order.objection(number, std::nullopt) != "duplicate") return was_repeated;
    repeated_frames_ = repeats + 1;
  } else if (const ClosedSeries* const closed = last_closed(id); closed == nullptr) {
    if (!known_.precedes_running_series(id)) return false;
  } else if (!may_return) {
    if (now - closed->time < restart_pause) return false;
    if (open == nullptr) return id.unique.empty();
    const bool continues = closed->continues_with(number);
    // Stray images with a higher series number have displaced it, and stopped.
    const bool displaced = continues && !closed->ended && open->joined_late;
    if (!displaced && (continues || !id.unique.empty())) return false;
  }
  // The open series may only be waiting for a trigger, so a stray image or two must not cost it its header.
  constexpr int convincing_signs = 3;
  signs_ = (signs + 1) % convincing_signs;
  return signs_ == 0;
}

std::vector<IncomingImage> RestartWatch::take_first_images(const SeriesId& id, std::uint64_t number) {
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
  return first_images;
}

}  // namespace ringstream::tracking
