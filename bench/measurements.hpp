#pragma once

#include <chrono>

#include "bench/workload.hpp"

namespace ringstream::bench {

using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

struct Context {
  const Options& options;
  const BenchWorkload& workload;
  Engine& engine;
  std::function<void(const Figure&)> on_figure;

  /// Returns the figure, for others to be set against.
  // NOLINTNEXTLINE(modernize-use-nodiscard)
  Baseline report(std::string name, std::vector<double> samples, std::optional<Baseline> against = std::nullopt,
                  std::string unit = "frames/s") const {
    const Figure figure{workload.name(), std::move(name), spread_of(std::move(samples)), std::move(unit),
                        std::move(against)};
    on_figure(figure);
    return figure.as_baseline();
  }
};

/// Frames a second of each repetition, with as many workers and as large batches as the service would use.
std::vector<double> reduce_rates(const Context& context, Task task, Memory from);
/// The same for copying the chunks to the card.
std::vector<double> copy_rates(const Context& context);

/// From host memory and, on a GPU, from the card's, against the bare copy.
void measure_engine(const Context& context);
void measure_filters(const Context& context);
/// Other block sizes and plain LZ4, against the usual bitshuffle-LZ4 and the bare copy.
void measure_codecs(const Context& context);
/// The CPU engine on one core and on all.
void measure_cpu(const Context& context);

/// Socket to subscriber, against a sink that only receives.
void measure_socket(const Context& context);
/// The highest rate that the service holds without loss.
void measure_lossless(const Context& context);
/// Losses and latency at a set rate.
void measure_paced(const Context& context);
/// An EPICS channel to subscriber, against a monitor that only receives.
void measure_pva(const Context& context);

/// A folder of a Pilatus's CBF files to a NeXus file, against reading their bytes.
void measure_files(const Context& context);

/// An energy scan and a detector with corners for each pixel, against a fixed grid; and a step scan of 1M frames.
void measure_moving(const Context& context);
/// Normalizing, choosing frames, summing them and subtracting a background, against a plain pattern.
void measure_finishing(const Context& context);
/// A cake, five fitted peaks, a lattice and a map beside the pattern, against that alone.
void measure_answers(const Context& context);
/// Spots, alone and beside a pattern, against that pattern.
void measure_spots(const Context& context);

}  // namespace ringstream::bench
