// What operators need done on a worker's thread: the correction of frames before they are integrated.

#include <algorithm>

#include "pipeline/operators/operators.hpp"

namespace ringstream {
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
  std::ranges::fill(result.statistics, FrameStatistics{.total = blank_value<double>(),
                                                       .maximum = blank_value<double>(),
                                                       .flagged = blank_value<std::uint64_t>(),
                                                       .above_cut = blank_value<std::uint64_t>()});
}

/// The source's memory must not wait for an operator. Its own thread decodes them: taking device memory waits for the
/// whole card, and so for a slow operator.
CompressedFrames copy_of_chunks(const BatchWork& work) {
  CompressedFrames copy{.batch = work.batches.front()};
  std::size_t size = 0;
  for (const Bytes chunk : copy.batch.chunks) size += chunk.size();
  std::byte* next = copy.storage.emplace_back(work.engine.allocate_input(size)).data();
  for (Bytes& chunk : copy.batch.chunks) {
    std::ranges::copy(chunk, next);
    chunk = {next, chunk.size()};
    next += chunk.size();
  }
  return copy;
}

/// The first channel has two plans if one reduction names it and another takes it by default.
bool is_of_first_channel(const BatchWork& work, std::size_t plan) {
  return work.batches[plan].chunks.front().data() == work.batches.front().chunks.front().data();
}

/// A correction turns markers and saturated counts into ordinary numbers. A copy, since other operators may read its
/// output.
Buffer with_raw_flags(const BatchWork& work, const OperatorJob& job) {
  const Array& frames = job.output.front();
  Batch raw = work.batches.front();
  raw.chunks.clear();
  for (const std::size_t frame : job.input.rows) raw.chunks.push_back(work.batches.front().chunks[frame]);
  Buffer pixels = work.worker.copy(frames.data.bytes(), frames.data.memory(), work.engine.memory());
  work.worker.carry_flags(raw, pixels, frames.type);
  return pixels;
}

std::vector<BatchResult> reduce_corrected(const BatchWork& work, const OperatorJob& job) {
  std::vector<Batch> batches(work.batches.begin(), work.batches.end());
  Batch& batch = batches.front();
  const Buffer pixels = with_raw_flags(work, job);
  // The raw pixels have been judged, and what a correction makes large or negative is data.
  batch.saturation.reset();
  batch.meaning = {.negatives = Negatives::data};
  batch.format = {.shape = job.shape, .type = job.output.front().type, .codec = Codec::raw};
  batch.memory = pixels.memory();
  batch.chunks.assign(work.frames.size(), {});
  const std::size_t size = batch.format.frame_bytes();
  for (std::size_t row = 0; row < job.input.rows.size(); ++row) {
    batch.chunks[job.input.rows[row]] = pixels.bytes().subspan(row * size, size);
  }
  for (std::size_t plan = 1; plan < batches.size(); ++plan) {
    if (is_of_first_channel(work, plan)) batches[plan] = batch;
  }
  std::vector<BatchResult> results =
      reduce_batch({work.id, work.frames, work.recipe, batches, work.engine, work.worker}).results;
  for (std::size_t plan = 0; plan < batches.size(); ++plan) {
    if (is_of_first_channel(work, plan)) results[plan].faults = job.input.faults;
  }
  return results;
}

/// The frames are integrated only to learn which of them are damaged.
std::vector<BatchResult> blank_results(const BatchWork& work) {
  std::vector<BatchResult> results = reduce_batch(work).results;
  for (std::size_t plan = 0; plan < results.size(); ++plan) {
    if (is_of_first_channel(work, plan)) blank_result(results[plan]);
  }
  return results;
}

/// Calls each operator of `chain` with the output of the one before. Returns the last one's job, if it gave something.
std::shared_ptr<const OperatorJob> call_in_turn(const Operators& operators, std::span<const std::size_t> chain,
                                                const BatchWork& work, BatchOutcome& outcome) {
  const Batch& raw = work.batches.front();
  std::shared_ptr<const OperatorJob> done;
  for (const std::size_t index : chain) {
    std::optional job =
        OperatorJob{work.id, {work.frames.begin(), work.frames.end()}, raw.format.shape, raw.saturation};
    if (done) {
      job->input = {done->input.rows, done->input.faults, done->output};
    } else if (index == chain.front() && outcome.pixels) {
      job->compressed = *outcome.pixels;
    } else {
      job.reset();
    }
    done = operators.call(index, std::move(job), work.frames.size());

    const OperatorSpec& spec = operators.spec(index);
    EarlyOutput& made = outcome.early[spec.name];
    if (!done) continue;
    made = {.rows = done->input.rows, .published = done->published};
    // Whole frames are kept only for an operator that reads them after the engine.
    const auto readers =
        std::ranges::count_if(operators.queues, [&](const auto& one) { return one->spec().input == spec.name; });
    if (readers > (spec.integrate ? 0 : 1)) made.output = done->output;
  }
  return done;
}

}  // namespace

BatchOutcome reduce_batch(const BatchWork& work) {
  BatchOutcome outcome;
  for (std::size_t index = 0; index < work.batches.size(); ++index) {
    outcome.results.push_back(work.worker.reduce(work.recipe.plans()[index].plan, work.batches[index], Memory::host));
  }
  return outcome;
}

std::vector<std::size_t> Operators::before_engine() const {
  std::vector<std::size_t> chain;
  for (std::size_t index = queues.size(); index-- > 0;) {
    if (chain.empty() ? spec(index).integrate : spec(index).name == spec(chain.front()).input)
      chain.insert(chain.begin(), index);
  }
  return chain;
}

Operators::Seconds Operators::allowance() const {
  Seconds all{};
  for (const std::size_t index : before_engine()) all += std::max(spec(index).timeout, spec(index).warm_up);
  return all;
}

BatchOutcome Operators::reduce(const BatchWork& work) const {
  BatchOutcome outcome;
  const auto wants_pixels = [](const auto& queue) { return queue->spec().input == frames_input && queue->accepting(); };
  if (std::ranges::any_of(queues, wants_pixels)) outcome.pixels = copy_of_chunks(work);
  const std::vector<std::size_t> chain = before_engine();
  if (chain.empty()) {
    outcome.results = reduce_batch(work).results;
    return outcome;
  }

  const std::shared_ptr<const OperatorJob> corrected = call_in_turn(*this, chain, work, outcome);
  // Frames on the card are of no use while the CPU engine stands in for it.
  const bool usable =
      corrected && (corrected->output.front().data.memory() == Memory::host || work.engine.memory() == Memory::device);
  outcome.uncorrected = !usable;
  outcome.results = usable ? reduce_corrected(work, *corrected) : blank_results(work);
  if (!usable) count_uncorrected(std::ranges::count(outcome.results.front().faults, ChunkFault::none));
  return outcome;
}

}  // namespace ringstream
