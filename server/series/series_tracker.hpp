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
///
/// Series with one number and no unique id may also overlap on several links. A link keeps its order, so a message that
/// cannot follow its last one belongs to a later series.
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
  void interrupt(bool on_every_link = true);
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
  /// A start's position in its series is 0, and that of frame n is n + 1.
  static constexpr std::uint64_t end_position = ~std::uint64_t{0};

  struct Series {
    SeriesId id;
    /// Null until its start comes.
    std::shared_ptr<SeriesHeader> header;
    /// A series of this id has been closed, or a later one runs, so without a start these are its stragglers.
    bool seen_before = false;
    /// How often a link went on with the open series after bringing some of this one.
    std::uint64_t times_out_of_turn = 0;
    /// Its first images, which waited for the one that showed a restart.
    std::uint64_t kept_images = 0;
    /// Only a link's order tells it from the series before it. They are one unless each gets a start.
    bool split_off = false;
    /// Another series of its id came within the wait.
    bool has_namesake = false;
    /// On some link, its messages were not as many apart as there are links.
    bool dealt_unevenly = false;
    /// It was opened by the first image after a lost connection, which may yet prove a stray.
    bool after_cut = false;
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
    std::uint64_t position = 0;
    bool paused = false;
  };

  using SeriesList = std::list<Series>;

  struct Step {
    enum class Kind : std::uint8_t { discard, skip_gap, close, open, dismiss, rejoin };

    Time due;
    Kind kind = Kind::discard;
    SeriesList::const_iterator series;
  };

  [[nodiscard]] bool is_open(const Series& series) const { return front_is_open_ && &series == &series_.front(); }
  [[nodiscard]] bool precedes_running_series(const SeriesId& id) const;
  Series& add_series(const SeriesId& id, Time now);
  Series& series_for_image(const SeriesId& id, std::uint64_t number, std::size_t link, Time now);
  void hear(Series& series, std::size_t link, std::uint64_t position, Time now);
  [[nodiscard]] bool pauses_a_link(const Series& series) const;
  void admit(IncomingImage image, Time now);
  void add_image(Series& series, IncomingImage image, Time now);
  void reject(Series& series, const Misfit& image);

  // restarts.cpp
  [[nodiscard]] bool continues_after_stray(const SeriesId& id, std::uint64_t number) const;
  [[nodiscard]] bool begins_anew_after_cut(const SeriesId& id, std::uint64_t number, Time now) const;
  [[nodiscard]] bool open_series_was_repeated(const SeriesId& id) const;
  bool shows_restart(const SeriesId& id, std::uint64_t number, Time now);
  void restart_with(const SeriesId& id, std::uint64_t number, Time now);
  void forget(const SeriesId& id);
  void keep_suspect(IncomingImage image, Time now);
  void dismiss_suspects();

  // namesakes.cpp
  [[nodiscard]] bool links_can_confuse(const SeriesId& id) const { return links_.size() > 1 && id.unique.empty(); }
  SeriesList::iterator first_candidate(const SeriesId& id, std::size_t link, std::uint64_t position);
  Series& add_after(SeriesList::const_iterator candidate, const SeriesId& id, Time now);
  void note_namesakes(Series& started);
  [[nodiscard]] bool was_dealt_in_turn(const Series& series) const;
  [[nodiscard]] bool waits_for_namesake(SeriesList::const_iterator series) const;
  bool rejoin_front(Time now);

  [[nodiscard]] std::optional<Step> next_step(bool spares_lone_ends = false) const;
  [[nodiscard]] Time end_of_wait(Time since) const { return std::max(since, progress_) + link_wait_; }
  [[nodiscard]] std::optional<Time> closing_time() const;
  [[nodiscard]] std::optional<Step> opening_step() const;
  [[nodiscard]] Step step_of_split_off(SeriesList::const_iterator series) const;
  void take(const Step& step, Time now);
  void skip_front_gap(Time now);
  void open_front(Time now);
  void close_front(std::string_view reason);
  void discard_last();
  void erase(SeriesList::const_iterator series);
  void release_frames();
  std::optional<IncomingImage> pop_from(Series& series);

  SeriesOutput& output_;
  const Time::duration gap_wait_;
  const Time::duration link_wait_;

  /// The open series, if there is one, then those that wait their turn, in the order first heard.
  SeriesList series_;
  bool front_is_open_ = false;
  std::deque<Closed> closed_;
  Time last_message_;
  /// When the last message came that precedes all that waits. No wait counts from earlier.
  Time progress_;
  /// Images in a row that followed a pause in the open series, and that only a restart explains.
  int signs_of_restart_ = 0;
  /// Those of them that repeat a frame of the open series.
  std::uint64_t repeated_frames_ = 0;
  /// Nothing has come since the last connection was lost.
  bool cut_off_ = false;
  /// The latest signs. They are not among a link's held bytes, since pausing it would keep the third away.
  std::vector<Suspect> suspects_;
  std::vector<LinkState> links_;
};

}  // namespace ringstream
