#include "pipeline/operators/operator_job.hpp"

#include <fmt/ranges.h>

#include "core/errors.hpp"

namespace ringstream {
namespace {

void decode_operator_input(OperatorJob& job, Worker& worker, Memory memory) {
  CompressedFrames compressed = std::exchange(job.compressed, {});
  Batch& batch = compressed.batch;
  DenseFrames dense = worker.decompress(batch, memory);
  job.input.faults = dense.faults;

  std::vector<Bytes> good;
  for (std::size_t index = 0; index < batch.chunks.size(); ++index) {
    if (dense.faults[index] != ChunkFault::none) continue;
    job.input.rows.push_back(index);
    good.push_back(batch.chunks[index]);
  }
  if (good.empty()) return;
  if (good.size() < batch.chunks.size()) {
    batch.chunks = std::move(good);
    dense = worker.decompress(batch, memory);
  }
  job.input.arrays = {{.name = std::string(frames_input),
                       .type = batch.format.type,
                       .shape = {batch.chunks.size(), job.shape.rows, job.shape.columns},
                       .dims = {"frame", "row", "column"},
                       .data = dense.pixels}};
}

void check_corrected_frames(const Array& frames, const OperatorJob& job) {
  const std::vector wanted{job.input.rows.size(), job.shape.rows, job.shape.columns};
  if (frames.shape != wanted || !is_pixel_type(frames.type)) {
    throw InputError("it returned {} [{}]; expected frames of [{}] to integrate", name_of(frames.type),
                     fmt::join(frames.shape, ", "), fmt::join(wanted, ", "));
  }
}

}  // namespace

void load_input(OperatorJob& job, Worker& worker, Memory memory) {
  if (!job.compressed.batch.chunks.empty()) {
    decode_operator_input(job, worker, memory);
    return;
  }
  for (Array& array : job.input.arrays) {
    array.data = worker.copy(array.data.bytes(), array.data.memory(), array.per_frame() ? memory : Memory::host);
  }
}

void store_output(OperatorJob& job, const OperatorSpec& spec, std::vector<Array> arrays, Worker& worker) {
  for (const Array& array : arrays) {
    if (array.per_frame() && (array.shape.empty() || array.shape.front() != job.input.rows.size())) {
      throw InputError("{} has the shape [{}]; expected a row for each of the batch's {} frames", array.name,
                       fmt::join(array.shape, ", "), job.input.rows.size());
    }
  }
  if (spec.integrate && !arrays.empty()) check_corrected_frames(arrays.front(), job);
  if (spec.publish) job.published = arrays;
  for (Array& array : job.published) {
    if (array.data.memory() != Memory::host) array.data = worker.copy(array.data.bytes(), Memory::device, Memory::host);
  }
  job.output = std::move(arrays);
}

}  // namespace ringstream
