#pragma once

#include <utility>

#include "sources/series/known_series.hpp"

namespace ringstream::tracking {

/// Tells a restarted detector from leftovers of earlier series.
///
/// A restarted detector counts its series anew, and the header that would say so is lost if the link comes up too
/// late. So after a pause, images with a used number and no unique id can begin a series of their own. Where it takes
/// three in a row to tell, the first two are kept meanwhile.
class RestartWatch {
 public:
  /// No detector restarts faster, and leftovers come sooner.
  static constexpr std::chrono::seconds restart_pause{5};

  enum class Verdict : std::uint8_t { ordinary, suspect, restart };

  /// An image that is either a stray or the first sign of a restart. Only one link has these: on several, a start could
  /// take a stray for an image that has overtaken it, so there the wait for that start is all that they get.
  struct Suspect {
    IncomingImage image;
    Time heard;
  };

  explicit RestartWatch(const KnownSeries& known) : known_(known) {}

  /// For every image, before it is given to a series.
  Verdict judge(const SeriesId& id, std::uint64_t number, Time now);
  /// As far as its frames allow before the third sign.
  [[nodiscard]] bool open_series_was_repeated(const SeriesId& id) const;
  void forget_signs();

  /// Whether nothing has come since the last connection was lost.
  [[nodiscard]] bool is_cut_off() const { return cut_off_; }
  void set_cut_off(bool cut_off) { cut_off_ = cut_off; }

  /// Suspects are not among a link's held bytes, since pausing it would keep the third sign away.
  void keep(Suspect suspect) { suspects_.push_back(std::move(suspect)); }
  /// When they are to be taken for strays.
  [[nodiscard]] std::optional<Time> deadline() const {
    return suspects_.empty() ? std::nullopt : std::optional(suspects_.back().heard + restart_pause);
  }
  /// Those that belong before the image that showed the restart, the latest first.
  std::vector<IncomingImage> take_first_images(const SeriesId& id, std::uint64_t number);
  std::vector<Suspect> take_suspects() { return std::exchange(suspects_, {}); }

 private:
  [[nodiscard]] const ClosedSeries* last_closed(const SeriesId& id) const;
  [[nodiscard]] bool fits_open_series(const SeriesId& id) const {
    return known_.front_is_open && id.fits(known_.list.front().id);
  }
  [[nodiscard]] bool continues_after_stray(const SeriesId& id, std::uint64_t number) const;
  [[nodiscard]] bool begins_anew_after_cut(const SeriesId& id, std::uint64_t number, Time now) const;
  bool shows_restart(const SeriesId& id, std::uint64_t number, Time now);

  const KnownSeries& known_;
  /// Images in a row that followed a pause in the open series, and that only a restart explains.
  int signs_ = 0;
  /// Those of them that repeat a frame of the open series.
  std::uint64_t repeated_frames_ = 0;
  bool cut_off_ = false;
  std::vector<Suspect> suspects_;
};

}  // namespace ringstream::tracking
