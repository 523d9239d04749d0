#include <algorithm>
#include <exception>
#include <numeric>

#include "gpu/batch_reducer.hpp"
#include "gpu/plain_view.hpp"
#include "reduce/engine/checks.hpp"
#include "reduce/engine/gather.hpp"

namespace ringstream::gpu {
namespace {

/// Surrounds one call of a worker. If it fails, nothing may stay queued that uses the caller's memory.
class WorkerCall {
 public:
  WorkerCall(const Device& device, const Stream& stream) : scope_(device.ordinal), stream_(stream) {
    // An error that another library left on this thread is not ours.
    cudaGetLastError();
  }

  ~WorkerCall() {
    if (std::uncaught_exceptions() > 0) cudaStreamSynchronize(stream_.get());
  }

  WorkerCall(const WorkerCall&) = delete;
  WorkerCall& operator=(const WorkerCall&) = delete;

 private:
  DeviceScope scope_;
  const Stream& stream_;
};

/// One frame's pixels above a cut, on the card.
struct SparsePart {
  Buffer indices;
  Buffer values;
};

class CudaWorker final : public Worker {
 public:
  explicit CudaWorker(std::shared_ptr<Device> device)
      : device_(std::move(device)),
        feeder_(*device_, stream_),
        dense_(device_->ordinal, Memory::device),
        reducer_(*device_, stream_, feeder_, dense_) {}

  BatchResult reduce(const std::shared_ptr<const Plan>& plan, const Batch& batch, Memory where) override {
    check_frames(*plan, batch.format);
    const WorkerCall call(*device_, stream_);
    return reducer_.reduce(plan, batch, where);
  }

  DenseFrames decompress(const Batch& batch, Memory where) override {
    check_shape(batch.format.shape);
    const WorkerCall call(*device_, stream_);
    const std::size_t frame_bytes = batch.format.frame_bytes();
    DenseFrames result{.pixels = allocate_result(where, batch.chunks.size() * frame_bytes)};
    const auto decode = [&](const DeviceFrames& frames, std::size_t first) {
      const Buffer rows = result.pixels.slice(first * frame_bytes, frames.count * frame_bytes);
      const Buffer on_card = where == Memory::device ? rows : dense_.reserve(rows.size());
      decompress_frames(frames, on_card.data(), stream_.get());
      if (where == Memory::host) stream_.copy(rows.data(), on_card.data(), rows.size());
    };
    result.faults = feeder_.feed(batch, dense_frames_per_pass(batch.format), decode);
    return result;
  }

  SparseFrames sparsify(const std::shared_ptr<const Plan>& plan, const Batch& batch, double cut,
                        Memory where) override {
    check_frames(*plan, batch.format);
    const WorkerCall call(*device_, stream_);
    const auto mask = device_->plan_for(plan, std::nullopt);
    std::vector<SparsePart> parts(batch.chunks.size());
    const auto find = [&](const DeviceFrames& frames, std::size_t first) {
      list_frames(plain_view(frames, batch, mask->unmasked, dense_, stream_), cut, std::span(parts).subspan(first));
    };
    SparseFrames result{.faults = feeder_.feed(batch, dense_frames_per_pass(batch.format), find), .first = {0}};

    for (const SparsePart& part : parts)
      result.first.push_back(result.first.back() + part.indices.as<std::uint32_t>().size());
    const std::size_t value_bytes = size_of(batch.format.type);
    result.indices = allocate_result(where, result.first.back() * sizeof(std::uint32_t));
    result.values = allocate_result(where, result.first.back() * value_bytes);
    for (std::size_t frame = 0; frame < parts.size(); ++frame) {
      const auto& [indices, values] = parts[frame];
      stream_.copy(result.indices.data() + result.first[frame] * sizeof(std::uint32_t), indices.data(), indices.size());
      stream_.copy(result.values.data() + result.first[frame] * value_bytes, values.data(), values.size());
    }
    stream_.finish();
    return result;
  }

  void carry_flags(const Batch& raw, const Buffer& dense, DataType type) override {
    check_carrying(raw, dense, type, Memory::device);
    const WorkerCall call(*device_, stream_);
    const std::size_t frame_bytes = FrameFormat{raw.format.shape, type}.frame_bytes();
    feeder_.feed(raw, dense_frames_per_pass(raw.format), [&](const DeviceFrames& frames, std::size_t first) {
      copy_flags(plain_view(frames, raw, nullptr, dense_, stream_), dense.data() + first * frame_bytes, type,
                 stream_.get());
    });
  }

  Buffer gather(const StridedFrames& frames) override {
    check_shape(frames.shape);
    const WorkerCall call(*device_, stream_);
    const std::size_t size = frames.count * frames.shape.pixels() * size_of(gathered_type(frames.type));
    if (frames.memory == Memory::host) {
      const Buffer packed = allocate_result(Memory::host, size);
      gather_on_host(frames, packed.data(), device_->host_threads);
      return copy(packed.bytes(), Memory::host, Memory::device);
    }
    Buffer packed = allocate_result(Memory::device, size);
    gather_frames(frames, packed.data(), stream_.get());
    stream_.finish();
    return packed;
  }

  Buffer copy(Bytes bytes, Memory /*from*/, Memory to) override {
    const WorkerCall call(*device_, stream_);
    Buffer result = allocate_result(to, bytes.size());
    stream_.copy(result.data(), bytes.data(), bytes.size());
    stream_.finish();
    return result;
  }

  [[nodiscard]] std::uintptr_t stream() const override { return reinterpret_cast<std::uintptr_t>(stream_.get()); }

  void wait_for(std::uintptr_t other_stream) override {
    const WorkerCall call(*device_, stream_);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): array libraries pass streams as integers.
    other_reached_.record(reinterpret_cast<cudaStream_t>(other_stream));
    other_reached_.hold_back(stream_);
  }

 private:
  /// Host results can be large and long-lived, and pinned memory is neither plentiful nor quick to get.
  Buffer allocate_result(Memory where, std::size_t size) {
    constexpr std::size_t most_pinned = std::size_t{256} << 20U;
    if (where == Memory::host && size > most_pinned) return Buffer::allocate(size);
    Buffer result = device_->pool_of(where).allocate(size);
    Device::claim_results(where);
    return result;
  }

  void list_frames(const PlainFrames& plain, double cut, std::span<SparsePart> parts) {
    const std::size_t segments = (plain.frames.pixels + sparse_segment_pixels - 1) / sparse_segment_pixels;
    const std::size_t table_bytes = (plain.frames.count * segments + 1) * sizeof(std::uint64_t);
    const Buffer on_host = allocate_result(Memory::host, table_bytes);
    const Buffer on_card = allocate_result(Memory::device, table_bytes);
    const std::span starts = on_host.as<std::uint64_t>();
    count_above(plain, cut, on_card.as<std::uint64_t>().data(), stream_.get());
    starts.front() = 0;
    stream_.copy(&starts[1], on_card.data(), table_bytes - sizeof(std::uint64_t));
    stream_.finish();
    std::partial_sum(starts.begin(), starts.end(), starts.begin());

    const std::size_t value_bytes = plain.frames.bits / 8;
    const Buffer indices = allocate_result(Memory::device, starts.back() * sizeof(std::uint32_t));
    const Buffer values = allocate_result(Memory::device, starts.back() * value_bytes);
    stream_.copy(on_card.data(), on_host.data(), table_bytes);
    list_above(plain, cut, on_card.as<std::uint64_t>().data(), indices.as<std::uint32_t>().data(), values.data(),
               stream_.get());
    stream_.finish();
    for (std::size_t frame = 0; frame < plain.frames.count; ++frame) {
      const std::size_t start = starts[frame * segments];
      const std::size_t count = starts[(frame + 1) * segments] - start;
      parts[frame] = {indices.slice(start * sizeof(std::uint32_t), count * sizeof(std::uint32_t)),
                      values.slice(start * value_bytes, count * value_bytes)};
    }
  }

  std::shared_ptr<Device> device_;
  Stream stream_;
  Event other_reached_;
  FrameFeeder feeder_;
  Workspace dense_;
  BatchReducer reducer_;
};

}  // namespace

std::unique_ptr<Worker> make_cuda_worker(const std::shared_ptr<Device>& device) {
  return std::make_unique<CudaWorker>(device);
}

}  // namespace ringstream::gpu
