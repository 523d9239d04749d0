#pragma once

#include "pipeline/sink.hpp"
#include "products/background/measurement.hpp"
#include "settings/merge_patch.hpp"

namespace ringstream::control {

/// Without numbers. Nothing unless it is a pattern or a cake on fixed bins whose mean can be a background.
std::optional<Measurement> describe_if_curve(const OutputDescription& output, const std::string& all_settings);

/// Averages the patterns and cakes of each series, so that a change can make the last one the background.
class LastSeries final : public Sink {
 public:
  /// The name is empty for a lone detector, and for merged results.
  explicit LastSeries(std::string detector) : detector_(std::move(detector)) {}

  void begin(const SeriesStart& start) override;
  void use_recipe(const std::shared_ptr<const Recipe>& recipe, std::uint64_t config) override;
  bool defers(std::span<const FrameInfo> /*frames*/, std::span<const Patterns> /*patterns*/) override { return true; }
  void add(std::span<const FrameInfo> frames, std::span<const Patterns> patterns) override;
  void end(SeriesEnd& end) override;

  struct Ended {
    std::uint64_t series = 0;
    std::vector<Measurement> measurements;
  };
  /// The last series that had frames. From any thread.
  [[nodiscard]] std::optional<Ended> ended() const;

 private:
  struct Running {
    RowAverage average;
    std::size_t bins = 0;
  };

  void close_averages();

  const std::string detector_;
  SeriesStart start_;
  std::map<std::string, Running> running_;
  /// By result, how many numbers it has brought in this series.
  std::map<std::string, std::uint64_t> numbers_;
  SeriesMemory parts_;
  mutable std::mutex mutex_;
  std::optional<Ended> ended_;
};

/// Where `patch` makes `last` a background which it is not `in_force`, puts there the file that `store(name, text)`
/// makes of the series that has ended last. Before any has, it stays. Throws `InputError`.
void hold_last_series(Json& patch, const Json& in_force, std::span<const std::shared_ptr<LastSeries>> sources,
                      const std::function<std::string(const std::string&, const std::string&)>& store);

}  // namespace ringstream::control
