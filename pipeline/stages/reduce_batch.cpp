// A batch on its worker's thread: the correction of its frames by operators, if any, and the engine.

#include <algorithm>

#include "pipeline/stages/job.hpp"

namespace ringstream::stages {
namespace {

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
  for (auto& frames : result.spots) std::ranges::fill(frames, nullptr);
  std::ranges::fill(result.statistics, FrameStatistics{.total = blank_value<double>(),
                                                       .maximum = blank_value<double>(),
                                                       .flagged = blank_value<std::uint64_t>(),
                                                       .above_cut = blank_value<std::uint64_t>()});
}

/// The source's memory must not wait for an operator. Its own thread decodes them: taking device memory waits for the
/// whole card, and so for a slow operator.
CompressedFrames copy_of_chunks(const Batch& batch, Engine& engine) {
  CompressedFrames copy{.batch = batch};
  std::size_t size = 0;
  for (const Bytes chunk : copy.batch.chunks) size += chunk.size();
  std::byte* next = copy.storage.emplace_back(engine.allocate_input(size)).data();
  for (Bytes& chunk : copy.batch.chunks) {
    std::ranges::copy(chunk, next);
    chunk = {next, chunk.size()};
    next += chunk.size();
  }
  return copy;
}

std::vector<BatchResult> reduce_channels(const FrameBatch& batch, std::span<const Batch> channels, Worker& worker) {
  const std::span<const ChannelPlan> plans = batch.plans.empty() ? batch.recipe->plans() : batch.plans;
  std::vector<BatchResult> results;
  results.reserve(channels.size());
  for (std::size_t plan = 0; plan < channels.size(); ++plan) {
    results.push_back(worker.reduce(plans[plan].plan, channels[plan], Memory::host));
  }
  return results;
}

/// The first channel has two plans if one reduction names it and another takes it by default.
bool is_of_first_channel(const FrameBatch& batch, std::size_t plan) {
  return batch.channels[plan].chunks.front().data() == batch.channels.front().chunks.front().data();
}

std::vector<BatchResult> reduce_corrected(const FrameBatch& batch, const Rows& corrected, Engine& engine,
                                          Worker& worker) {
  const Array& frames = corrected.returned.front();
  const std::vector<ChunkFault> faults =
      corrected.faults.empty() ? std::vector(batch.frames.size(), ChunkFault::none) : corrected.faults;
  // A copy, since other operators may read the original.
  const Buffer pixels = worker.copy(frames.data.bytes(), frames.data.memory(), engine.memory());
  Batch raw = batch.channels.front();
  raw.chunks.clear();
  // The raw pixels have been judged, and what a correction makes large or negative is data.
  Batch dense{.format = {.shape = raw.format.shape, .type = frames.type, .codec = Codec::raw},
              .chunks = std::vector<Bytes>(faults.size()),
              .memory = pixels.memory(),
              .meaning = {.negatives = Negatives::data}};
  const std::size_t size = dense.format.frame_bytes();
  for (std::size_t frame = 0; frame < faults.size(); ++frame) {
    if (faults[frame] != ChunkFault::none) continue;
    dense.chunks[frame] = pixels.bytes().subspan(raw.chunks.size() * size, size);
    raw.chunks.push_back(batch.channels.front().chunks[frame]);
  }
  // A correction turns markers and saturated counts into ordinary numbers.
  worker.carry_flags(raw, pixels, frames.type);

  std::vector<Batch> channels = batch.channels;
  for (std::size_t plan = 0; plan < channels.size(); ++plan) {
    if (is_of_first_channel(batch, plan)) channels[plan] = dense;
  }
  std::vector<BatchResult> results = reduce_channels(batch, channels, worker);
  for (std::size_t plan = 0; plan < channels.size(); ++plan) {
    if (is_of_first_channel(batch, plan)) results[plan].faults = faults;
  }
  return results;
}

std::vector<Rows> run_before_engine(const FrameBatch& batch, Engine& engine) {
  const Graph& graph = batch.recipe->graph();
  if (graph.pixel_readers.empty()) return {};
  std::vector<Rows> made{{.stamps = EngineRows(batch.frames, {}).frames().stamps}};
  if (std::ranges::any_of(graph.pixel_readers, [](const auto& accepts) { return accepts(); })) {
    made.front().pixels = copy_of_chunks(batch.channels.front(), engine);
  }
  SeriesContext series(batch.id, batch.channels.front().saturation);
  for (const auto& step : graph.before_engine) made.push_back(step.first(series)->add(made.back()));
  return made;
}

}  // namespace

BatchOutcome reduce_batch(const FrameBatch& batch, Engine& engine, Worker& worker) {
  BatchOutcome outcome{.before_engine = run_before_engine(batch, engine)};
  const auto& steps = batch.recipe->graph().before_engine;
  if (!steps.empty()) {
    const std::vector<Array>& corrected = outcome.before_engine.back().returned;
    // Frames on the card are of no use while the CPU engine stands in for it.
    outcome.uncorrected =
        corrected.empty() || (corrected.front().data.memory() != Memory::host && engine.memory() == Memory::host);
  }
  // Uncorrected frames are integrated only to learn which of them are damaged.
  outcome.results = outcome.uncorrected == false ? reduce_corrected(batch, outcome.before_engine.back(), engine, worker)
                                                 : reduce_channels(batch, batch.channels, worker);
  for (std::size_t plan = 0; plan < outcome.results.size(); ++plan) {
    if (outcome.uncorrected == true && is_of_first_channel(batch, plan)) blank_result(outcome.results[plan]);
  }
  // Whole frames are kept only for an operator that reads them after the engine.
  for (std::size_t index = 0; index < steps.size(); ++index) {
    if (!steps[index].second) outcome.before_engine[index + 1].returned.clear();
  }
  return outcome;
}

}  // namespace ringstream::stages
