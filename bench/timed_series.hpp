#pragma once

#include <nlohmann/json_fwd.hpp>

#include "bench/measurements.hpp"
#include "pipeline/pipeline.hpp"
#include "reduce/motion/motion.hpp"
#include "reduce/recipe/request.hpp"

namespace ringstream::bench {

/// Series through one pipeline, whose chunks lie where the engine can take them without a copy.
class TimedSeries {
 public:
  /// Gives the values of the frame that has so many before it, in all series together.
  using ValuesOf = std::function<NamedNumbers(std::uint64_t)>;

  /// Without `buffered_frames` there is room for two batches on each worker.
  TimedSeries(Engine& engine, const SyntheticFrames& frames, const ReductionRequest& request, ValuesOf values_of,
              Overload overload = Overload::hold, std::size_t buffered_frames = 0,
              const std::shared_ptr<Sink>& further_sink = {});

  /// Sends whole groups of frames for so long, flat out unless there is a `rate`. Returns the frames a second.
  double run(double seconds, std::uint64_t group = 1, double rate = 0);

  [[nodiscard]] std::uint64_t dropped() const;
  /// Against a plain calculation, with a plan made anew for the frame's own values.
  void check_last_pattern() const;
  /// Against the CPU engine on one thread. Returns their count.
  // NOLINTNEXTLINE(modernize-use-nodiscard)
  std::size_t check_last_spots() const;

 private:
  struct LastRowSink;

  [[nodiscard]] Frame frame(std::uint64_t number) const;

  const SyntheticFrames& frames_;
  ValuesOf values_of_;
  std::vector<Buffer> chunks_;
  std::shared_ptr<LastRowSink> sink_;
  std::optional<Pipeline> pipeline_;
  std::shared_ptr<const Recipe> recipe_;
  std::uint64_t sent_ = 0;
  std::uint64_t sent_before_ = 0;
};

ReductionRequest pattern_request_with(const Context& context, const nlohmann::json& more);

/// The repeated rates of each. They take turns, so that all meet the same state of the machine, and are checked.
std::vector<std::vector<double>> rates_in_turns(std::span<TimedSeries> series, const Options& options);

}  // namespace ringstream::bench
