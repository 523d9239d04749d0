#pragma once

#include <deque>
#include <mutex>

#include "pipeline/frame.hpp"
#include "pipeline/sink.hpp"
#include "reduce/motion/formula.hpp"

namespace ringstream::live {

/// As it came from the source, whether or not it can be reduced.
struct ArrivedFrame {
  RunId id;
  std::shared_ptr<const SeriesHeader> header;
  Frame frame;
};

/// A detector at one moment. Settings change between frames too, and the page must follow them.
struct DetectorState {
  std::shared_ptr<const ReductionRequest> request;
  /// For the newest series that had one. May be null.
  std::shared_ptr<const Recipe> recipe;
  /// The request does not fit the newest series, so the pipeline offers none of its frames.
  bool refuses_frames = false;
  /// The newest of the newest series.
  std::optional<ArrivedFrame> arrived;
};

/// A frame that the page shows, with its mask and its geometry. It keeps no plan alive, since those are large.
struct Picture {
  std::uint64_t id = 0;
  /// Rises whenever it takes other settings.
  std::uint64_t edition = 0;
  RunId run;
  std::uint64_t number = 0;
  std::shared_ptr<const SeriesHeader> header;
  /// They give its pose, if that varies.
  NamedNumbers values;
  /// Of the one `chunk`.
  Batch batch;
  Buffer chunk;
  /// The one that reduced it.
  std::weak_ptr<const Recipe> own_recipe;

  /// Those of the state that it last followed.
  std::weak_ptr<const ReductionRequest> request;
  std::weak_ptr<const Recipe> newest_recipe;
  std::shared_ptr<const Mask> mask;
  /// At its pose. Null if that is unknown.
  std::shared_ptr<const Geometry> geometry;
  bool rows_reversed = false;
  /// Whether the settings fit it.
  bool reducible = false;

  [[nodiscard]] bool is_outdated(const DetectorState& state) const {
    return request.lock() != state.request || newest_recipe.lock() != state.recipe;
  }
};

/// A part of a frame, in squares of `factor` pixels a side. Those at its far edges may be smaller.
struct PixelWindow {
  std::size_t top = 0;
  std::size_t left = 0;
  Shape size;
  std::size_t factor = 1;

  [[nodiscard]] Shape squares() const {
    return {.rows = (size.rows + factor - 1) / factor, .columns = (size.columns + factor - 1) / factor};
  }
};

/// The share of each square that is masked, from 0 to 255, rounded up.
Image<std::uint8_t> masked_shares(const Mask& mask, const PixelWindow& window);

/// Keeps the last pictures, and for longer those that paused pages show, in bounded memory. Thread-safe.
class PictureStore {
 public:
  /// Gives it the mask, the limits of its counts and the geometry of the state. Returns the recipe that those are
  /// from, which is null if none fits.
  std::shared_ptr<const Recipe> apply_settings(Picture& picture, const DetectorState& state);

  /// In place of an earlier edition, if there is one.
  void keep(std::shared_ptr<const Picture> picture);
  /// Null if it is gone. With `hold` it outlasts newer pictures.
  std::shared_ptr<const Picture> find(std::uint64_t id, bool hold);
  /// Frees those that nobody has asked for in minutes, but for `spared`.
  void forget_unused(std::uint64_t spared);

 private:
  using Clock = std::chrono::steady_clock;

  struct Kept {
    std::shared_ptr<const Picture> picture;
    Clock::time_point used = Clock::now();
    bool held = false;
  };

  /// The last one that was made, which most pictures share, and what it was made from.
  struct MadeMask {
    std::weak_ptr<const void> source;
    std::weak_ptr<const SeriesHeader> header;
    std::weak_ptr<const Mask> mask;
  };

  std::shared_ptr<const Mask> mask_for(const Picture& picture, const DetectorState& state, const Recipe* recipe);

  std::mutex mutex_;
  std::deque<Kept> kept_;
  std::mutex mask_mutex_;
  MadeMask made_;
};

}  // namespace ringstream::live
