#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "pipeline/sink.hpp"
#include "server/live/kept_rows.hpp"

namespace ringstream::live {

/// Keeps each product's newest row, its history and past rows, for the page and for `/api/latest`. It never waits for a
/// reader: those, on any thread, hold it up only while they copy pointers. It takes rows in after they are published,
/// unless a reader comes first, so whoever hears of a result finds it here.
class LiveStore final : public Sink, public Results {
 public:
  /// A reduction's rows of a stretch of frames.
  struct Stretch {
    std::vector<KeptBlock> blocks;
    /// As `KeptRows::whole_from`.
    std::uint64_t whole_from = std::numeric_limits<std::uint64_t>::max();
  };

  /// The past rows of all products together take at most `past_bytes`.
  explicit LiveStore(std::size_t past_bytes) : past_bytes_(past_bytes) {}

  void begin(const SeriesStart& start) override;
  void use_recipe(const std::shared_ptr<const Recipe>& recipe, std::uint64_t config) override;
  bool defers(std::span<const FrameInfo> frames, std::span<const Patterns> patterns) override;
  void add(std::span<const FrameInfo> frames, std::span<const Patterns> patterns) override;
  void lose(const LostFrame& frame) override;
  void end(SeriesEnd& end) override;

  /// Hears of changed settings as they are accepted, which may be long before the next frame.
  void use_request(const ReductionRequest& request);

  std::optional<Overview> overview(std::uint64_t& version) const override;
  std::optional<NewestRow> newest(const std::string& name, std::uint64_t& version) const override;
  std::optional<History> history(const std::string& name, std::uint64_t& version) const override;
  [[nodiscard]] Progress progress() const override;
  void read_rows(const std::string& name, const FrameStretch& frames, const TakeRows& take) const override;
  [[nodiscard]] std::optional<PixelFrame> frame_at(const MapPixel& pixel) const override;
  [[nodiscard]] std::set<std::string> names_with_results() const;
  [[nodiscard]] Stretch stretch(const std::string& name, const FrameStretch& frames) const;
  /// Of the reductions that are turned on, but for operators.
  [[nodiscard]] std::vector<std::shared_ptr<const RowOrigin>> origins() const;
  /// That of a series which has ended and was saved without a fault.
  [[nodiscard]] std::optional<std::string> whole_file_of(const std::string& run) const;

 private:
  using Clock = std::chrono::steady_clock;

  struct StoredProduct {
    std::string name;
    std::string settings_json;
    bool row_per_frame = true;
    std::uint64_t version = 0;
    Patterns newest;
    std::optional<double> wavelength;
    /// Set from the first row on.
    std::optional<HistoryKeeper> keeper;
    /// The settings have changed, so the next row begins another history.
    bool outdated = false;
    std::shared_ptr<const RowOrigin> origin;
    /// A map over motors keeps where its input's frames were, in place of its own rows.
    KeptRows kept;
    std::string mapped_input;
    std::string mapped_run;
    std::vector<std::string> motors;
  };

  /// Takes in the deferred rows first.
  [[nodiscard]] std::unique_lock<std::mutex> lock_up_to_date() const;
  void take_in(std::span<const FrameInfo> frames, std::span<const Patterns> patterns);
  void keep(const Patterns& patterns, bool with_beamline_values);
  void keep_past(StoredProduct& product, const Patterns& patterns);
  void begin_map(StoredProduct& map, const Patterns& first);
  void keep_positions(StoredProduct& map, const Patterns& input) const;
  void forget_oldest_rows();
  void note_doubts(const Patterns& patterns);
  void measure_rate();
  [[nodiscard]] bool is_turned_on(const StoredProduct& product) const;
  [[nodiscard]] const StoredProduct* changed(const std::string& name, std::uint64_t& version) const;

  const std::size_t past_bytes_;
  /// Small enough that forgetting one block leaves the memory well used.
  const std::size_t block_bytes_ = std::min(past_bytes_ / 32, std::size_t{1} << 20U);
  mutable std::mutex mutex_;
  /// Set from `defers` until the rows have been taken in.
  mutable std::function<void()> take_in_deferred_;
  std::uint64_t changes_ = 1;
  std::uint64_t overview_version_ = 1;
  Overview overview_;
  std::vector<StoredProduct> products_;
  /// Every reduction of single frames carries the same beamline values, so only this one's are shown.
  std::string values_from_;
  /// The reductions asked for since the last change.
  std::optional<std::set<std::string>> requested_names_;
  /// The runs and files of the latest series.
  std::deque<std::pair<std::string, std::string>> whole_files_;
  Progress progress_;
  /// Where the present measurement of the rate began, and when the last frame came.
  std::optional<Clock::time_point> counted_from_;
  std::uint64_t counted_ = 0;
  Clock::time_point last_frame_;
};

}  // namespace ringstream::live
