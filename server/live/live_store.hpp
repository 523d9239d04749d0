#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <optional>

#include "pipeline/sink.hpp"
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
    std::vector<Trend> trends;
  };

  std::optional<SeriesStart> start;
  std::optional<SeriesEnd> end;
  std::shared_ptr<const Recipe> recipe;
  std::uint64_t config = 0;
  std::vector<Reduction> reductions;
};

struct Progress {
  /// Since the service started.
  std::uint64_t reduced = 0;
  /// One more than the series' highest frame number so far.
  std::uint64_t reached = 0;
  /// Frames a second.
  double rate = 0;
};

/// Keeps what the live view shows: each reduction's newest frame and history. It never waits for a page, and the
/// readers, on any thread, hold it up only while they copy pointers.
class LiveStore final : public Sink {
 public:
  void begin(const SeriesStart& start) override;
  void use_recipe(const std::shared_ptr<const Recipe>& recipe, std::uint64_t config) override;
  void add(std::span<const FrameInfo> frames, std::span<const Patterns> patterns) override;
  void lose(const LostFrame& frame) override;
  void end(SeriesEnd& end) override;

  /// These return nothing if it is unchanged since `version`, which they update. Begin with 0.
  std::optional<Overview> overview(std::uint64_t& version) const;
  std::optional<Patterns> newest(const std::string& name, std::uint64_t& version) const;
  std::optional<History> history(const std::string& name, std::uint64_t& version) const;
  [[nodiscard]] Progress progress() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Kept {
    std::string name;
    std::string settings_json;
    bool row_per_frame = true;
    std::uint64_t version = 0;
    Patterns newest;
    std::optional<HistoryKeeper> keeper;
  };

  void keep(const Patterns& patterns, bool with_beamline_values);
  void measure_rate();
  [[nodiscard]] const Kept* changed(const std::string& name, std::uint64_t& version) const;

  mutable std::mutex mutex_;
  std::uint64_t changes_ = 1;
  std::uint64_t overview_version_ = 1;
  Overview overview_;
  std::vector<Kept> kept_;
  Progress progress_;
  /// Where the present measurement of the rate began, and when the last frame came.
  std::optional<Clock::time_point> counted_from_;
  std::uint64_t counted_ = 0;
  Clock::time_point last_frame_;
};

}  // namespace ringstream::live
