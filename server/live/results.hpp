#pragma once

#include <array>
#include <functional>
#include <optional>

#include "reduce/recipe/recipe.hpp"
#include "server/live/history.hpp"

namespace ringstream::live {

/// What changes only with the series or its settings.
struct Overview {
  struct Reduction {
    std::string name;
    /// As `OutputDescription::settings_json`; empty for a result that the recipe does not describe.
    std::string settings_json;
    /// Of one frame's `intensity`; empty if there is none.
    std::vector<std::string> dims;
    bool has_result = false;
    std::vector<Trend> trends;

    /// `rows` are any of its results, or its layout. `history` is null until it has a result.
    static Reduction of(std::string name, std::string settings_json, const Patterns& rows, const History* history);
  };

  /// The name of the saved file that is shown; absent in a service.
  std::optional<std::string> file;
  /// In metres, where there is no recipe to tell it.
  std::optional<double> wavelength;
  std::optional<SeriesStart> start;
  std::optional<SeriesEnd> end;
  std::shared_ptr<const Recipe> recipe;
  /// Of the series that `recipe` was last used for.
  std::shared_ptr<const SeriesHeader> header;
  std::uint64_t config = 0;
  std::vector<Reduction> reductions;
  /// Of the newest results, and their series.
  Doubts doubts;
  std::uint64_t doubted_series = 0;
};

struct NewestRow {
  Patterns patterns;
  /// In metres. A later series may have another.
  std::optional<double> wavelength;
};

struct Progress {
  /// Since the service started.
  std::uint64_t reduced = 0;
  /// One more than the series' highest frame number so far.
  std::uint64_t reached = 0;
  /// Frames a second.
  double rate = 0;
};

/// Frames of one series, from `first` to `last` inclusive, under the run and the numbers that its history has.
struct FrameStretch {
  std::string run;
  std::uint64_t first = 0;
  std::uint64_t last = 0;
};

/// A pixel of a map over motors, by its edges, since the grid changes while the map fills.
struct MapPixel {
  std::string map;
  /// The map's, as in its message.
  std::string run;
  /// In the order of the setting `over`. A map over one motor has 0 for the second.
  std::array<double, 2> centre{};
  std::array<double, 2> low{};
  std::array<double, 2> high{};
};

/// Of the frames within a pixel, the one nearest to its centre.
struct PixelFrame {
  RunId id;
  std::uint64_t frame = 0;
  /// How many rows of the map's input lie within the pixel.
  std::uint64_t among = 0;
};

/// What the page shows: a service's results, or a saved file's. All calls may come from several threads at once.
class Results {
 public:
  /// Gets one or more rows with their axes, and the wavelength of the first.
  using TakeRows = std::function<void(const NewestRow&)>;

  virtual ~Results() = default;

  /// These return nothing if it is unchanged since `version`, which they update. Begin with 0. They set it back to 0
  /// if the reduction has no result any more.
  virtual std::optional<Overview> overview(std::uint64_t& version) const = 0;
  virtual std::optional<NewestRow> newest(const std::string& name, std::uint64_t& version) const = 0;
  virtual std::optional<History> history(const std::string& name, std::uint64_t& version) const = 0;
  [[nodiscard]] virtual Progress progress() const = 0;

  /// Hands over, in order and some at a time, the exact rows that it has of these frames, and never another's. A sum
  /// is among them if any of the frames lies from its `frame` to its `last_frame`.
  virtual void read_rows(const std::string& name, const FrameStretch& frames, const TakeRows& take) const = 0;
  /// The one row of that frame; nothing if it does not have that.
  [[nodiscard]] std::optional<NewestRow> row(const std::string& name, const std::string& run,
                                             std::uint64_t frame) const;
  /// Nothing if no frame is known to lie there.
  [[nodiscard]] virtual std::optional<PixelFrame> frame_at(const MapPixel& pixel) const = 0;
};

/// Finds the frame of a pixel among positions that it is shown one by one.
class PixelSearch {
 public:
  explicit PixelSearch(MapPixel pixel) : pixel_(std::move(pixel)) {}

  void offer(const RunId& id, std::uint64_t frame, const std::array<double, 2>& position);
  [[nodiscard]] const std::optional<PixelFrame>& found() const { return found_; }

 private:
  MapPixel pixel_;
  std::optional<PixelFrame> found_;
  double nearest_ = 0;
};

}  // namespace ringstream::live
