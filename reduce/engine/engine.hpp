#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/buffer.hpp"
#include "protocol/chunk.hpp"
#include "reduce/engine/plan.hpp"

namespace ringstream {

enum class Negatives : std::uint8_t {
  unknown,  ///< Floats are data. Of integers, -1 and -2 are flags and any other is `ChunkFault::negative_counts`.
  flags,
  data,
};

/// What is known of pixel values beyond their type.
struct PixelMeaning {
  Negatives negatives = Negatives::unknown;
  /// Pixels below it are flagged.
  std::optional<double> underload;
  /// In float frames, -1 and -2 are flags unless `negatives` are data.
  bool negative_markers = false;
  /// In float frames, 2^n - 1 and 2^n - 2 are flags for this n, as they always are for 32.
  std::optional<std::uint32_t> marker_bits;
  /// The floats were signed integers, and their negative values are judged as such.
  bool were_integers = false;
};

/// Frames of one format, of any number. A pixel is flagged in its frame if it holds one of its unsigned type's two
/// largest values or its signed type's least, is not finite, exceeds `saturation`, or if `meaning` says so.
struct Batch {
  FrameFormat format;
  std::optional<std::uint32_t> saturation;
  /// With any alignment.
  std::vector<Bytes> chunks;
  /// Where the chunks lie.
  Memory memory = Memory::host;
  PixelMeaning meaning;
};

/// Dense frames as another library holds them.
struct StridedFrames {
  const std::byte* data = nullptr;
  Memory memory = Memory::host;
  DataType type = DataType::float32;
  std::size_t count = 0;
  Shape shape;
  /// In bytes, between frames, rows and columns. May be 0 or negative.
  std::array<std::ptrdiff_t, 3> strides{};
};

/// The pixel type that `Worker::gather` turns a type into.
constexpr DataType gathered_type(DataType type) {
  if (type == DataType::int8 || type == DataType::int16) return DataType::int32;
  return is_pixel_type(type) ? type : DataType::float32;
}

/// Arrays of [frames, bins]; those not asked for are empty. In a bin with no valid pixel the sums are 0 and the
/// rest NaN. The rows of a frame with a fault hold nothing meaningful.
struct IntegrationResult {
  Buffer intensity;      ///< float32
  Buffer sigma;          ///< float32, with an error model
  Buffer signal;         ///< float64, with `sums`
  Buffer normalization;  ///< float64, with `sums`
  Buffer variance;       ///< float64, with `sums` and an error model
  Buffer minimum;        ///< float64, with `extrema`
  Buffer maximum;        ///< float64, with `extrema`
};

/// Of raw counts, over the pixels that the plan does not mask.
struct FrameStatistics {
  double total = 0;
  /// NaN if no pixel is valid.
  double maximum = 0;
  std::uint64_t flagged = 0;
  std::uint64_t above_cut = 0;
};

/// See spots.hpp.
struct FrameSpots;

struct BatchResult {
  std::vector<ChunkFault> faults;
  /// In the plan's order.
  std::vector<IntegrationResult> integrations;
  /// One for each frame, if the plan asks for them.
  std::vector<FrameStatistics> statistics;
  /// By `Plan::spot_searches`, and then by frame. Always on the host, and null for a frame with a fault.
  std::vector<std::vector<std::shared_ptr<const FrameSpots>>> spots;
};

struct DenseFrames {
  std::vector<ChunkFault> faults;
  /// [frames, rows, columns] of the pixel type.
  Buffer pixels;
};

/// Frame f has the entries from `first[f]` up to `first[f + 1]`, in order of index; one with a fault has none.
struct SparseFrames {
  std::vector<ChunkFault> faults;
  std::vector<std::uint64_t> first;
  Buffer indices;  ///< uint32: row · columns + column
  Buffer values;   ///< of the pixel type
};

/// One line of work on an engine, for one thread at a time. A call returns when its results are complete, and they
/// own their memory. Work overlaps by using several workers. `where` is `Memory::host` or `Engine::memory()`.
/// Results are the same to the bit whatever the batch, the frame's place in it, or the run.
class Worker {
 public:
  virtual ~Worker() = default;

  virtual BatchResult reduce(const std::shared_ptr<const Plan>& plan, const Batch& batch, Memory where) = 0;
  virtual DenseFrames decompress(const Batch& batch, Memory where) = 0;
  /// The pixels above `cut` that are neither masked nor flagged.
  virtual SparseFrames sparsify(const std::shared_ptr<const Plan>& plan, const Batch& batch, double cut,
                                Memory where) = 0;
  /// Flags in `dense` the pixels that are flagged in `raw`. It lies in the engine's memory, and holds a frame of the
  /// pixel type `type` for each chunk. Frames with a fault are left alone, and so are unexplained negative integers.
  virtual void carry_flags(const Batch& raw, const Buffer& dense, DataType type) = 0;
  /// Packs frames as `gathered_type` into the engine's memory, where they can be reduced as `Codec::raw`.
  virtual Buffer gather(const StridedFrames& frames) = 0;
  /// Copies between host memory and the engine's, after whatever was queued on `stream()`.
  virtual Buffer copy(Bytes bytes, Memory from, Memory to) = 0;

  /// The `cudaStream_t` that this worker runs on; 0 on the CPU.
  [[nodiscard]] virtual std::uintptr_t stream() const = 0;
  /// Makes later calls wait for what another `cudaStream_t` holds now.
  virtual void wait_for(std::uintptr_t other_stream) = 0;
};

/// In bytes, of a whole card.
struct DeviceMemory {
  std::size_t used = 0;
  std::size_t total = 0;
};

/// Decodes and reduces frames on one device. Thread-safe. Workers and buffers may outlive it.
class Engine {
 public:
  virtual ~Engine() = default;

  /// "cpu" or "cuda:0".
  [[nodiscard]] virtual std::string device() const = 0;
  /// The device, for a person: "NVIDIA H100 80GB HBM3" or "16 threads, AVX2".
  [[nodiscard]] virtual std::string description() const = 0;
  /// Where the engine computes.
  [[nodiscard]] virtual Memory memory() const = 0;
  /// Nothing for the CPU. May throw `DeviceError`.
  [[nodiscard]] virtual std::optional<DeviceMemory> memory_use() const { return std::nullopt; }
  /// How many busy workers keep the device full, and the batch beyond which one gains nothing.
  [[nodiscard]] virtual std::size_t useful_workers() const = 0;
  [[nodiscard]] virtual std::size_t useful_batch(const Plan& plan) const = 0;

  /// Does now what the first `reduce` of this plan and type would otherwise do. Kept while the plan lives.
  virtual void prepare(const std::shared_ptr<const Plan>& plan, DataType type) = 0;
  virtual std::unique_ptr<Worker> make_worker() = 0;
  /// Host memory whose chunks reach the device without a staging copy. Pooled, so cheap once warm.
  virtual Buffer allocate_input(std::size_t bytes) = 0;
  /// Makes memory that the caller has mapped, perhaps for reading only, as good as that of `allocate_input` for as long
  /// as the result lives. May take long, and throw `DeviceError`.
  virtual std::shared_ptr<void> pin_input(Bytes /*memory*/) { return nullptr; }
};

/// `threads` of 0 means all cores.
std::shared_ptr<Engine> make_cpu_engine(std::size_t threads);

}  // namespace ringstream
