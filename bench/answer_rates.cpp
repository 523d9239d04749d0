// A pattern, a cake, five fitted peaks, a lattice and a map together, against the plain pattern.

#include <nlohmann/json.hpp>

#include <array>
#include <cmath>
#include <numbers>
#include <utility>

#include "bench/timed_series.hpp"
#include "core/errors.hpp"
#include "core/log.hpp"
#include "simulate/powder.hpp"

namespace ringstream::bench {
namespace {

/// h² + k² + l² of CeO2's first five rings.
constexpr std::array<double, 5> timed_rings{3, 4, 8, 11, 12};

/// Holds every answer against the simulated truth. What it throws fails the series.
class AnswerCheck final : public Sink {
 public:
  explicit AnswerCheck(std::size_t distinct_frames) : distinct_frames_(distinct_frames) {}

  void add(std::span<const FrameInfo> frames, std::span<const Patterns> patterns) override {
    frames_ += frames.size();
    for (const Patterns& output : patterns) {
      if (output.name == "scan") check_map(output);
    }
  }

  void add_later(const Patterns& output) override {
    if (output.name != "rings" && output.name != "ceria") return;
    const auto frames = numbers<std::uint64_t>(output, "frame");
    if (output.name == "ceria") {
      const auto lengths = numbers<double>(output, "a");
      const auto sigmas = numbers<double>(output, "a_sigma");
      for (std::size_t row = 0; row < frames.size(); ++row) {
        check("a", lengths[row], true_length(frames[row]), sigmas[row]);
        sum_of_lengths_ += lengths[row];
      }
      cells_ += frames.size();
      return;
    }
    const auto centres = numbers<double>(output, "centre");
    const auto sigmas = numbers<double>(output, "centre_sigma");
    for (std::size_t peak = 0; peak < centres.size(); ++peak) {
      const double ring = 20 * std::numbers::pi * std::sqrt(timed_rings[peak % timed_rings.size()]);
      check("a peak's centre", centres[peak], ring / true_length(frames[peak / timed_rings.size()]), sigmas[peak]);
    }
    fits_ += frames.size();
  }

  void check_that_none_is_missing() const {
    if (fits_ == frames_ && cells_ == frames_ && mapped_ == frames_) return;
    throw Error("{} timed frames gave {} fits, {} cells and {} points of a map", frames_, fits_, cells_, mapped_);
  }

 private:
  template <typename T>
  static std::span<const T> numbers(const Patterns& output, std::string_view name) {
    const Array* const array = find_array(output, name);
    if (array == nullptr) throw Error("the timed result '{}' lacks {}", output.name, name);
    return array->data.as<const T>();
  }

  /// Pixels and bins move a ring a little, whatever its counts.
  static void check(std::string_view what, double got, double expected, double sigma) {
    if (std::abs(got - expected) <= 5 * sigma + 2e-4 * expected) return;
    throw Error("a timed result is wrong: {} is {}; expected {}", what, got, expected);
  }

  /// In Å.
  [[nodiscard]] double true_length(std::uint64_t frame) const {
    const double heat = static_cast<double>(frame % distinct_frames_) / static_cast<double>(distinct_frames_ - 1);
    return 10 * ceria_lattice * (1 + SyntheticOptions().expansion * heat);
  }

  void check_map(const Patterns& map) {
    const auto means = numbers<double>(map, "mean");
    const auto counts = numbers<std::uint32_t>(map, "count");
    double sum = 0;
    for (std::size_t cell = 0; cell < means.size(); ++cell) {
      if (counts[cell] > 0) sum += means[cell] * counts[cell];
      mapped_ += counts[cell];
    }
    check("the sum over the map", sum, std::exchange(sum_of_lengths_, 0), 0);
  }

  std::size_t distinct_frames_;
  std::uint64_t frames_ = 0;
  std::uint64_t fits_ = 0;
  std::uint64_t cells_ = 0;
  std::uint64_t mapped_ = 0;
  /// Of the running series.
  double sum_of_lengths_ = 0;
};

}  // namespace

void measure_answers(const Context& context) {
  if (context.workload.source() != context.workload.name()) {
    log::warning("answers are not timed on {}, whose true ones are not known", context.workload.source());
    return;
  }
  const SyntheticFrames& frames = context.workload.frames();
  // The simulated rings are three pixels wide, and a fit needs two bins across them.
  const double diagonal = std::hypot(frames.format.shape.rows, frames.format.shape.columns);
  const std::size_t bins = std::max<std::size_t>(context.options.bins, 100 * std::lround(diagonal / 300));
  const nlohmann::json pattern{{"bins", bins}};
  const nlohmann::json with_cake{{"bins", bins}, {"cake", context.options.cake}, {"errors", "counting"}};
  nlohmann::json answers = with_cake;
  answers["reductions"] = {{"rings", {{"fit", {16, 44}}, {"peaks", timed_rings.size()}, {"baseline_degree", 2}}},
                           {"ceria", {{"space_group", "Fm-3m"}, {"cell", 10 * ceria_lattice}}},
                           {"scan", {{"input", "ceria.a"}, {"over", nlohmann::json::array({"x", "y"})}}}};

  const auto raster = [](std::uint64_t frame) {
    constexpr std::uint64_t columns = 64;
    const std::uint64_t line = frame / columns;
    return NamedNumbers{{"x", static_cast<double>(frame % columns)}, {"y", static_cast<double>(line)}};
  };
  const auto check = std::make_shared<AnswerCheck>(frames.chunks.size());
  const auto timed = [&](const nlohmann::json& settings, const std::shared_ptr<Sink>& sink) {
    return TimedSeries(context.engine, frames, pattern_request_with(context, settings), raster, Overload::hold, 0,
                       sink);
  };
  std::array series{timed(pattern, nullptr), timed(with_cake, nullptr), timed(answers, check)};
  const std::vector<std::vector<double>> rates = rates_in_turns(series, context.options);
  check->check_that_none_is_missing();
  const Baseline plain = context.report(fmt::format("pipeline: a pattern of {} bins", bins), rates[0]);
  context.report("pipeline: with a cake and errors", rates[1], plain);
  context.report("pipeline: with peaks, lattice, map", rates[2], plain);
}

}  // namespace ringstream::bench
