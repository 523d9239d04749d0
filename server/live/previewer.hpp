#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

#include "core/log.hpp"
#include "http/instruments.hpp"
#include "server/live/pixel_reader.hpp"

namespace ringstream::live {

/// Makes the `preview` message from the newest frame, on a thread of its own, and only while a page asks for it. The
/// frame is binned on the engine's device, by one more plan whose matrix adds squares of pixels. It is drawn again when
/// the settings change.
class Previewer final : public Sink {
 public:
  struct Offered {
    /// Straight from the source it has no recipe, and its batch knows no limits of counts.
    NewestFrame frame;
    /// Null until the sinks hear of its series.
    std::shared_ptr<const SeriesHeader> header;
    /// With its beamline values, once it has been reduced.
    std::optional<FrameInfo> info;
  };

  Previewer(std::shared_ptr<Engine> engine, prometheus::Registry& registry);

  /// Before any page comes; without it there is no picture. Its own thread never calls `state`.
  void watch(std::function<DetectorState()> state) { state_ = std::move(state); }

  void preview(const NewestFrame& frame) override;
  void begin(const SeriesStart& start) override;
  void add(std::span<const FrameInfo> frames, std::span<const Patterns> patterns) override;
  void lose(const LostFrame& frame) override;

  /// The latest picture, or null if it is that of `version`, which is updated. Also asks for the next.
  FeedMessage take(std::uint64_t& version);
  /// The frame that the next picture would be of, also while no page asks.
  std::optional<Offered> newest();
  /// One that a page shows; null if it is no longer kept.
  std::shared_ptr<const Picture> picture(std::uint64_t id) { return pictures_.find(id, false); }
  /// As `PixelReader::answer`.
  HttpResponse answer(const HttpRequest& request);

 private:
  using Clock = std::chrono::steady_clock;

  struct Binning {
    std::unique_ptr<Worker> worker;
    std::weak_ptr<const Mask> followed;
    std::shared_ptr<const Plan> plan;
    PixelWindow whole;
    Image<std::uint8_t> masked;
  };

  // These three need `mutex_`.
  /// Makes the last of `unplaced_` up to `number` the newest.
  void take_placed(std::uint64_t number);
  void take_arrived(const DetectorState& state);
  void forget_if_forsaken(std::unique_lock<std::mutex>& lock);

  void run(const std::stop_token& stop);
  void follow(const Picture& picture, const Recipe* recipe);
  /// Null if it cannot be shown.
  FeedMessage draw(const Offered& offered, const DetectorState& state);

  const std::shared_ptr<Engine> engine_;
  prometheus::Counter& made_;
  std::function<DetectorState()> state_;
  PictureStore pictures_;
  PixelReader reader_{pictures_};
  // These three belong to the thread.
  Binning binning_;
  std::uint64_t last_id_;
  log::Throttle failure_log_;

  std::mutex mutex_;
  std::condition_variable_any asked_;
  std::string run_;
  std::shared_ptr<const SeriesHeader> header_;
  /// Frames whose pose comes with their results: the oldest that waits, so that one gets through, and the newest.
  std::vector<NewestFrame> unplaced_;
  std::optional<Offered> newest_;
  bool newest_is_drawn_ = false;
  std::weak_ptr<const ReductionRequest> drawn_request_;
  std::weak_ptr<const Recipe> drawn_recipe_;
  /// Set while a picture is wanted.
  std::optional<DetectorState> wanted_;
  Clock::time_point last_asked_;
  FeedMessage picture_;
  std::uint64_t version_ = 0;
  std::jthread thread_;
};

}  // namespace ringstream::live
