#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "sources/values/panda_stream.hpp"
#include "sources/values/trigger_times.hpp"
#include "sources/values/value_store.hpp"

namespace ringstream {

/// Decides which of a PandABox's captures belongs to which frame. They carry neither a series' number nor a frame's, so
/// they are counted; the times of arrival only say where the count begins. Where that is in doubt a series gets none,
/// since NaN is better than another frame's number. The count is checked by the two sides' own times where they have
/// such, and at the series' end. It has no clock, lock or I/O of its own.
class CaptureQueue {
 public:
  using Time = std::chrono::steady_clock::time_point;
  using Duration = std::chrono::steady_clock::duration;

  /// About 64 MB.
  static constexpr std::size_t most_numbers = std::size_t{1} << 23U;
  /// What the box sends so soon after it has answered was captured earlier.
  static constexpr std::chrono::milliseconds replay_time{200};
  /// A frame and a capture that come so close together are likely to be of one trigger.
  static constexpr std::chrono::milliseconds nearness{250};

  struct Rules {
    /// The count runs on through armings and series. Otherwise each series has an arming of its own.
    bool runs_on = false;
    /// How long before its frame a capture may come, and how long after.
    Duration lead{};
    Duration wait{};
  };

  explicit CaptureQueue(Rules rules) : rules_(rules) {}

  void add(const panda::Event& event, Time now);

  void begin(std::optional<std::uint64_t> expected, bool joined_late);
  /// For each frame that has come, reduced or not.
  void note_frame(const TriggerTimes::Frame& frame, Time arrival);
  /// What has come for the frames before `end`, and has not been taken.
  std::vector<ValueMessage> take(std::uint64_t end, Time now);
  /// While the series has had no capture and its first may be on its way: when to ask again at the latest.
  [[nodiscard]] std::optional<Time> awaited_until() const;
  /// After the last frame: until when `end` should wait for what shows whether the count was right. `is_followed` if
  /// the detector has begun another series.
  [[nodiscard]] std::optional<Time> unsettled_until(bool is_followed) const;

  struct Verdict {
    /// Why the series has had no captures, if it had frames and none.
    std::string lack;
    /// Why its frames may have those of others.
    std::string mismatch;
  };
  Verdict end(bool is_followed, Time now);
  /// Whether captures have been left over, since the last call, by a series that had ended without a mismatch.
  bool take_late_mismatch() { return std::exchange(has_late_mismatch_, false); }

  /// Since the last call. Only `unused` and `full` are counted here.
  ValueLosses take_losses() { return std::exchange(losses_, {}); }

 private:
  struct Block {
    std::uint64_t first = 0;
    std::uint64_t end = 0;
    std::vector<double> numbers;
    Time arrival;
    std::uint64_t taken = 0;
  };

  struct Arming {
    /// An interrupted one may go on when the box is reached again. How many captures a broken one had is unknown.
    enum class State : std::uint8_t { open, interrupted, whole, broken };

    panda::Header header;
    State state = State::open;
    std::deque<Block> blocks;
    /// The number of the next capture to come, and of the first that never has. They differ while the box repeats.
    std::uint64_t next = 0;
    std::uint64_t count = 0;
    /// When its first capture came, and its newest.
    std::optional<Time> began;
    Time newest;
    /// It had begun before the connection was made, so the times of arrival say nothing.
    bool replayed = false;
    /// No frame will get any more of it.
    bool spent = false;
    /// Its series has ended with as many frames as it had captures by then.
    bool was_even = false;
    /// The field that has the box's time in seconds.
    std::optional<std::size_t> clock;

    [[nodiscard]] bool is_over() const { return state == State::whole || state == State::broken; }
  };

  struct Series {
    std::optional<std::uint64_t> expected;
    bool joined_late = false;
    /// Of the first frame that came.
    std::optional<Time> began;
    std::uint64_t first_frame = 0;
    Duration exposure{};
    bool after_pause = false;
    bool is_contested = false;
    /// Until then it waits to see whether a second arming fits it better than the first.
    std::optional<Time> undecided_until;
    std::size_t frames_seen = 0;
    /// One more than the highest frame number so far, and than the last that has been given its capture.
    std::uint64_t reached = 0;
    std::uint64_t given = 0;
    /// When the last capture that it got had come.
    std::optional<Time> last_capture;
    std::string_view doubt;

    TriggerTimes::Frame newest;
    Time newest_arrival;
    TriggerTimes times;
    /// What the times have shown, and at which frame first.
    std::uint64_t frameless_captures = 0;
    std::uint64_t captureless_frames = 0;
    std::optional<std::uint64_t> first_slip;
  };

  void open(const panda::Header& header, Time now);
  void keep(const panda::Captures& captures, Time now);
  void interrupt();
  /// Finds the series' own arming.
  void claim(Time now);
  /// It was over well before the series' first frame, and so may have been without the detector.
  [[nodiscard]] bool is_suspect(const Arming& arming) const;
  /// Whether an arming other than the first began just when the series did.
  [[nodiscard]] bool has_rival() const;
  /// Why that arming is not the series' own; empty if it may be.
  [[nodiscard]] std::string_view objection_to(const Arming& arming) const;
  /// Begins the count anew, at the first capture that is recent.
  void count_from(Time earliest);
  /// False if the count is lost there.
  bool go_to_next_arming();
  /// Passes over the next capture or the next frame, if the times show that it is without the other.
  bool pass_over_single(Arming& arming, std::vector<ValueMessage>& messages);
  /// How long after a frame its capture is looked for at a series' end.
  [[nodiscard]] Duration grace() const { return std::min<Duration>(nearness, rules_.wait); }
  /// Those that no frame has had, and that had come by then.
  [[nodiscard]] std::uint64_t left_over(Time by) const;
  [[nodiscard]] std::string mismatch_of_counts(bool is_followed, Time now) const;
  void drop_first_block(Arming& arming, std::uint64_t& loss);
  void spend_first_arming();

  const Rules rules_;
  std::optional<Time> connected_;
  std::deque<Arming> armings_;
  std::size_t held_ = 0;
  /// The frame `series_.given` has the capture `position_` of the first arming.
  bool in_step_ = false;
  std::uint64_t position_ = 0;

  Series series_;
  /// The last series, if it has had no capture. Its arming may yet come.
  std::optional<Series> unserved_;
  /// When the last frame came, or the last capture that was replayed.
  std::optional<Time> busy_until_;
  /// By how much the last series' last frame trailed its capture.
  Duration lag_{};
  ValueLosses losses_;
  bool has_late_mismatch_ = false;
};

}  // namespace ringstream
