#pragma once

#include <deque>
#include <list>
#include <vector>

#include "server/series/frame_order.hpp"

namespace ringstream {

/// Sorts a detector's messages into series, one after the other and each in frame order. A state machine without
/// I/O or a clock of its own: the caller states the time, and calls `advance` when `deadline` has come.
///
/// On one link a start or an end takes effect at once. Several links let messages overtake each other, so there a
/// series waits briefly for its start, for its last frames, and for the series before it. No such wait runs out while
/// earlier series still come, since one link may have a long backlog.
///
/// A restarted detector counts its series anew, and the header that would say so is lost if the link comes up too
/// late. So after a pause, images with a used number and no unique id can begin a series of their own. Where it takes
/// three in a row to tell, the first two are kept meanwhile.
class SeriesTracker {
 public:
  using Time = FrameOrder::Time;

  static constexpr std::size_t most_links = 64;
  /// No detector restarts faster, and leftovers come sooner.
  static constexpr std::chrono::seconds restart_pause{5};

  /// `wait` bounds each wait for a message that may have been overtaken.
  SeriesTracker(SeriesOutput& output, std::size_t links, Time::duration wait);

  void start(StartMessage start, std::size_t link, Time now);
  /// A relay says that this series still runs, and may then resend frames whose acknowledgement was lost. They are no
  /// sign of a restart. False if no such series has started or been opened, as far back as series are remembered.
  [[nodiscard]] bool resume(const SeriesId& id, Time now);
  /// A connection was lost, so the detector may have restarted since the open series was last heard of.
  void interrupt();
  void image(IncomingImage image, Time now);
  /// An image too damaged to tell its number.
  void unnumbered_image(const std::optional<SeriesId>& id, std::string_view reason);
  void end(const SeriesId& id, std::size_t link, Time now);

  /// The caller stops reading this link for now, so its silence says nothing about what follows its last message.
  void note_pause(std::size_t link);

  void advance(Time now);
  [[nodiscard]] std::optional<Time> deadline() const;
  /// Ends the earliest wait now. False if nothing is waited for.
  bool hurry(Time now);
  /// Ends every wait, and then the open series.
  void shut_down();

  /// Of its images and starts that wait for an earlier message.
  [[nodiscard]] std::size_t held_bytes(std::size_t link) const { return links_[link].held_bytes; }
  /// It has delivered for many series that are not closed yet. Each of those slows every message down.
  [[nodiscard]] bool is_series_ahead(std::size_t link) const;

 private:
  static constexpr std::uint64_t strays_in_a_row = 2;

  struct Series {
    SeriesId id;
    /// Null until its start comes.
    std::shared_ptr<const SeriesHeader> header;
    /// A series of this id has been closed, or a later one runs, so without a start these are its stragglers.
    bool seen_before = false;
    /// How often a link went on with the open series after bringing some of this one.
    std::uint64_t times_out_of_turn = 0;
    /// Its first images, which waited for the one that showed a restart.
    std::uint64_t kept_images = 0;
    bool joined_late = false;
    bool interrupted = false;
    bool ended = false;
    Time first_heard;
    Time last_heard;
    Time start_heard;
    std::size_t start_link = 0;
    /// A bit for each.
    std::uint64_t links_heard = 0;
    FrameOrder order;
    /// Kept until the series opens.
    std::vector<Misfit> misfits;
    std::optional<Ticks> time_origin;

    [[nodiscard]] bool was_heard_on(std::size_t link) const { return (links_heard >> link & 1U) != 0; }
    /// It is no more than an image or two without a start, beside those that it took to open it.
    [[nodiscard]] bool may_be_stray() const {
      return (joined_late || !header) && order.count() <= strays_in_a_row + kept_images;
    }
    /// Strays come one or two at a time; more than that is a series with a leftover behind its first images.
    [[nodiscard]] bool is_stale() const {
      return seen_before || (!header && times_out_of_turn > 0 && order.count() <= strays_in_a_row * times_out_of_turn);
    }
    [[nodiscard]] bool would_open() const { return header || (!is_stale() && order.holding()); }
    [[nodiscard]] std::optional<std::uint64_t> expected() const {
      return header ? header->expected_frames : std::nullopt;
    }
  };

  struct Closed {
    SeriesId id;
    Time time;
    std::uint64_t next = 0;
    std::optional<std::uint64_t> expected;
    bool ended = false;
    bool may_be_stray = false;

    [[nodiscard]] bool continues_with(std::uint64_t number) const {
      return number >= next && (!expected || number < *expected);
    }
  };

  /// An image that is either a stray or the first sign of a restart. Only one link has these: on several, a start could
  /// take a stray for an image that has overtaken it, so there the wait for that start is all that they get.
  struct Suspect {
    IncomingImage image;
    Time heard;
  };

  struct LinkState {
    std::size_t held_bytes = 0;
    /// That of its last message, unless it is gone.
    const Series* series = nullptr;
    bool paused = false;
  };

  struct Step {
    enum class Kind : std::uint8_t { discard, skip_gap, close, open, dismiss };

    Time due;
    Kind kind = Kind::discard;
    std::list<Series>::const_iterator series;
  };

  [[nodiscard]] bool is_open(const Series& series) const { return front_is_open_ && &series == &series_.front(); }
  [[nodiscard]] bool precedes_running_series(const SeriesId& id) const;
  Series& add_series(const SeriesId& id, Time now);
  Series& series_for_image(const SeriesId& id, std::uint64_t number, Time now);
  void hear(Series& series, std::size_t link, Time now);
  [[nodiscard]] bool continues_after_stray(const SeriesId& id, std::uint64_t number) const;
  [[nodiscard]] bool pauses_a_link(const Series& series) const;
  bool shows_restart(const SeriesId& id, std::uint64_t number, Time now);
  void restart_with(const IncomingImage& proof, Time now);
  void forget(const SeriesId& id);
  void keep_suspect(IncomingImage image, Time now);
  void dismiss_suspects();
  void admit(IncomingImage image, Time now);
  void reject(Series& series, const Misfit& image);

  [[nodiscard]] std::optional<Step> next_step(bool spares_lone_ends = false) const;
  [[nodiscard]] Time end_of_wait(Time since) const { return std::max(since, progress_) + link_wait_; }
  [[nodiscard]] std::optional<Time> closing_time() const;
  [[nodiscard]] std::optional<Step> opening_step() const;
  void take(const Step& step, Time now);
  void skip_front_gap(Time now);
  void open_front(Time now);
  void close_front(std::string_view reason);
  void discard_last();
  void erase(std::list<Series>::const_iterator series);
  void release_frames();
  std::optional<IncomingImage> pop_from(Series& series);

  SeriesOutput& output_;
  const Time::duration gap_wait_;
  const Time::duration link_wait_;

  /// The open series, if there is one, then those that wait their turn, in the order first heard.
  std::list<Series> series_;
  bool front_is_open_ = false;
  std::deque<Closed> closed_;
  Time last_message_;
  /// When the last message came that precedes all that waits. No wait counts from earlier.
  Time progress_;
  /// Images in a row that followed a pause in the open series, and that only a restart explains.
  int signs_of_restart_ = 0;
  /// The latest of those. They are not among a link's held bytes, since pausing it would keep the third away.
  std::vector<Suspect> suspects_;
  std::vector<LinkState> links_;
};

}  // namespace ringstream
