#include "pipeline/operators/operator_graph.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

namespace ringstream {
namespace {

/// The pipeline wants a row for every frame, and cuts those with a fault out again.
Array spread_over_batch(Array array, std::span<const std::size_t> rows, std::size_t frames) {
  if (!array.per_frame() || rows.size() == frames) return array;
  const std::size_t row_size = array.data.size() / rows.size();
  const Buffer all = Buffer::allocate(frames * row_size);
  std::ranges::fill(all.bytes(), std::byte{0});
  for (std::size_t row = 0; row < rows.size(); ++row) {
    std::copy_n(array.data.data() + row * row_size, row_size, all.data() + rows[row] * row_size);
  }
  array.shape.front() = frames;
  array.data = all;
  return array;
}

/// NaN, or the integer farthest from zero, as saved files have for what is absent.
template <typename T>
constexpr T blank_value() {
  using Limits = std::numeric_limits<T>;
  if constexpr (Limits::has_quiet_NaN) return Limits::quiet_NaN();
  return Limits::is_signed ? Limits::min() : Limits::max();
}

template <typename T>
void fill_blank(const Buffer& values) {
  std::ranges::fill(values.as<T>(), blank_value<T>());
}

/// Everything that is made from these results, such as peaks and normalized patterns, is then blank too.
void blank_result(BatchResult& result) {
  for (const IntegrationResult& arrays : result.integrations) {
    for (const Buffer& values : {arrays.intensity, arrays.sigma}) fill_blank<float>(values);
    for (const Buffer& values :
         {arrays.signal, arrays.normalization, arrays.variance, arrays.minimum, arrays.maximum}) {
      fill_blank<double>(values);
    }
  }
  std::ranges::fill(result.statistics, FrameStatistics{.total = blank_value<double>(),
                                                       .maximum = blank_value<double>(),
                                                       .flagged = blank_value<std::uint64_t>(),
                                                       .above_cut = blank_value<std::uint64_t>()});
}

/// An operator can make a plausible number of NaN: the place of the greatest value, for one.
void blank_rows(Patterns& patterns) {
  for (Array& array : patterns.arrays) {
    if (!array.per_frame()) continue;
    array.data = Buffer::allocate(array.data.size());
    visit_type(array.type, [&](auto zero) { fill_blank<decltype(zero)>(array.data); });
  }
}

/// One batch's way through the graph.
class OperatorRun {
 public:
  OperatorRun(const OperatorGraph& graph, const BatchWork& work)
      : graph_(graph), work_(work), steps_(graph.queues.size()) {}

  BatchOutcome reduce() {
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      if (spec(index).input == frames_input) start_on_frames(index);
    }
    const auto corrector = std::ranges::find_if(graph_.queues, [](const auto& one) { return one->spec().integrate; });
    const OperatorJob* corrected = nullptr;
    if (corrector != graph_.queues.end()) corrected = result_of(corrector - graph_.queues.begin());
    if (corrected != nullptr && !can_integrate(corrected->output.front())) corrected = nullptr;
    BatchOutcome outcome = corrected != nullptr ? reduce_corrected(*corrected) : reduce_batch(work_);
    if (corrector != graph_.queues.end()) outcome.uncorrected = corrected == nullptr;
    if (outcome.uncorrected.value_or(false)) blank_uncorrected(outcome);

    start_on_patterns(outcome);
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      Patterns patterns = to_publish(index);
      if (spec(index).integrate) patterns.arrays.push_back(flag_column("applied", corrected != nullptr));
      if (patterns.arrays.empty()) continue;
      if (outcome.uncorrected && follows_integration(index)) {
        if (*outcome.uncorrected) blank_rows(patterns);
        patterns.arrays.push_back(flag_column(uncorrected_array, *outcome.uncorrected));
      }
      outcome.extra.push_back(std::move(patterns));
    }
    return outcome;
  }

 private:
  struct Step {
    std::shared_ptr<OperatorQueue::Ticket> ticket;
    std::optional<OperatorOutcome> outcome;
  };

  [[nodiscard]] const OperatorSpec& spec(std::size_t index) const { return graph_.queues[index]->spec(); }

  [[nodiscard]] std::optional<std::size_t> operator_named(std::string_view name) const {
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      if (spec(index).name == name) return index;
    }
    return std::nullopt;
  }

  [[nodiscard]] bool follows_integration(std::size_t index) const {
    while (const auto source = operator_named(spec(index).input)) index = *source;
    return spec(index).input != frames_input;
  }

  void start(std::size_t index, OperatorJob job) {
    if (!graph_.queues[index]->accepting()) return;
    job.id = work_.id;
    job.frames.assign(work_.frames.begin(), work_.frames.end());
    job.shape = work_.batches.front().format.shape;
    job.saturation = work_.batches.front().saturation;
    steps_[index].ticket = graph_.queues[index]->submit(std::move(job));
  }

  /// The operator's thread decodes: taking device memory waits for the whole card, and so for a slow operator.
  void start_on_frames(std::size_t index) {
    if (!graph_.queues[index]->accepting()) return;
    if (own_chunks_.chunks.empty()) copy_chunks();
    start(index, {.compressed = own_chunks_, .storage = storage_});
  }

  void copy_chunks() {
    own_chunks_ = work_.batches.front();
    std::size_t size = 0;
    for (const Bytes chunk : own_chunks_.chunks) size += chunk.size();
    storage_ = work_.engine.allocate_input(size);
    std::byte* next = storage_.data();
    for (Bytes& chunk : own_chunks_.chunks) {
      std::ranges::copy(chunk, next);
      chunk = {next, chunk.size()};
      next += chunk.size();
    }
  }

  void start_on_patterns(const BatchOutcome& outcome) {
    std::optional<std::vector<Patterns>> finished;
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      const std::string& input = spec(index).input;
      if (input == frames_input || operator_named(input)) continue;
      if (!finished) finished = work_.recipe.start_series()->add(work_.frames, outcome.results);
      const auto patterns = std::ranges::find(*finished, input, &Patterns::name);
      if (patterns != finished->end()) start(index, {.input = input_from(*patterns, outcome)});
    }
  }

  [[nodiscard]] OperatorData input_from(const Patterns& patterns, const BatchOutcome& outcome) const {
    OperatorData data{.arrays = patterns.arrays};
    std::erase_if(data.arrays, [](const Array& array) {
      return array.name == "frame" || array.name == "time" || array.name == "exposure";
    });
    for (std::size_t frame = 0; frame < work_.frames.size(); ++frame) {
      const auto decoded = [frame](const BatchResult& result) { return result.faults[frame] == ChunkFault::none; };
      if (std::ranges::all_of(outcome.results, decoded)) data.rows.push_back(frame);
    }
    return data;
  }

  /// Runs what it depends on, and waits. Null if there is no output.
  const OperatorJob* result_of(std::size_t index) {
    Step& step = steps_[index];
    if (!step.outcome) {
      const std::optional<std::size_t> source = operator_named(spec(index).input);
      if (const OperatorJob* before = source ? result_of(*source) : nullptr) {
        start(index, {.input = {before->input.rows, before->input.faults, before->output}});
      }
      step.outcome =
          step.ticket ? graph_.queues[index]->wait(step.ticket, graph_.must_go_on) : OperatorOutcome::skipped;
      graph_.count(index, *step.outcome, work_.frames.size(),
                   step.ticket ? step.ticket->took : OperatorGraph::Seconds{});
    }
    return step.outcome == OperatorOutcome::done && !step.ticket->job.output.empty() ? &step.ticket->job : nullptr;
  }

  /// Not while the CPU engine stands in for the GPU.
  [[nodiscard]] bool can_integrate(const Array& frames) const {
    return frames.data.memory() == Memory::host || work_.engine.memory() == Memory::device;
  }

  /// A correction turns markers and saturated counts into ordinary numbers. A copy, since other operators may be
  /// reading its output.
  [[nodiscard]] Buffer with_raw_flags(const OperatorJob& job) const {
    const Array& frames = job.output.front();
    Batch raw = work_.batches.front();
    raw.chunks.clear();
    for (const std::size_t frame : job.input.rows) raw.chunks.push_back(work_.batches.front().chunks[frame]);
    Buffer pixels = work_.worker.copy(frames.data.bytes(), frames.data.memory(), work_.engine.memory());
    work_.worker.carry_flags(raw, pixels, frames.type);
    return pixels;
  }

  [[nodiscard]] BatchOutcome reduce_corrected(const OperatorJob& job) const {
    const Array& frames = job.output.front();
    std::vector<Batch> batches(work_.batches.begin(), work_.batches.end());
    Batch& batch = batches.front();
    const Buffer pixels = with_raw_flags(job);
    // The raw pixels have been judged, and what a correction makes large or negative is data.
    batch.saturation.reset();
    batch.meaning = {.negatives = Negatives::data};
    batch.format = {.shape = job.shape, .type = frames.type, .codec = Codec::raw};
    batch.memory = pixels.memory();
    batch.chunks.assign(work_.frames.size(), {});
    const std::size_t size = batch.format.frame_bytes();
    for (std::size_t row = 0; row < job.input.rows.size(); ++row) {
      batch.chunks[job.input.rows[row]] = pixels.bytes().subspan(row * size, size);
    }
    for (std::size_t plan = 1; plan < batches.size(); ++plan) {
      if (is_corrected(plan)) batches[plan] = batch;
    }
    BatchOutcome outcome = reduce_batch({work_.id, work_.frames, work_.recipe, batches, work_.engine, work_.worker});
    for (std::size_t plan = 0; plan < batches.size(); ++plan) {
      if (is_corrected(plan)) outcome.results[plan].faults = job.input.faults;
    }
    return outcome;
  }

  /// The first channel has two plans if one reduction names it and another takes it by default.
  [[nodiscard]] bool is_corrected(std::size_t plan) const {
    return work_.batches[plan].chunks.front().data() == work_.batches.front().chunks.front().data();
  }

  /// The frames were integrated only to learn which of them are damaged.
  void blank_uncorrected(BatchOutcome& outcome) const {
    for (std::size_t plan = 0; plan < outcome.results.size(); ++plan) {
      if (is_corrected(plan)) blank_result(outcome.results[plan]);
    }
    graph_.count_uncorrected(std::ranges::count(outcome.results.front().faults, ChunkFault::none));
  }

  Patterns to_publish(std::size_t index) {
    Patterns patterns{.name = spec(index).name};
    const OperatorJob* job = result_of(index);
    if (job == nullptr) return patterns;
    for (const Array& array : job->published) {
      patterns.arrays.push_back(spread_over_batch(array, job->input.rows, work_.frames.size()));
      if (array.name == "radial") patterns.unit = array.unit;
    }
    return patterns;
  }

  [[nodiscard]] Array flag_column(std::string_view name, bool set) const {
    const std::vector<std::uint8_t> flags(work_.frames.size(), set ? 1 : 0);
    return {std::string(name), DataType::uint8, {flags.size()}, {"frame"}, "", Buffer::copy_of<std::uint8_t>(flags)};
  }

  const OperatorGraph& graph_;
  const BatchWork& work_;
  std::vector<Step> steps_;
  Batch own_chunks_;
  Buffer storage_;
};

}  // namespace

BatchOutcome reduce_with_operators(const OperatorGraph& graph, const BatchWork& work) {
  return OperatorRun(graph, work).reduce();
}

}  // namespace ringstream
