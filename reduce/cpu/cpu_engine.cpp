#include "core/errors.hpp"
#include "reduce/cpu/sparsify.hpp"
#include "reduce/cpu/spot_finder.hpp"
#include "reduce/cpu/tile_pass.hpp"
#include "reduce/engine/allocate_result.hpp"
#include "reduce/engine/checks.hpp"
#include "reduce/engine/gather.hpp"

namespace ringstream {
namespace cpu {
namespace {

struct EngineState {
  Resources resources;
  PlanPreparer preparer{resources.threads};

  explicit EngineState(std::size_t threads) : resources(threads) {}
};

void require_host_memory(Memory memory) {
  if (memory != Memory::host) throw InputError("the CPU engine cannot use GPU memory; choose a CUDA device");
}

class CpuWorker final : public Worker {
 public:
  explicit CpuWorker(std::shared_ptr<EngineState> state)
      : state_(std::move(state)), resources_(state_->resources), wave_(resources_) {}

  BatchResult reduce(const std::shared_ptr<const Plan>& plan, const Batch& batch, Memory where) override {
    require_host_memory(batch.memory);
    require_host_memory(where);
    check_frames(*plan, batch.format);
    const PixelRule rule(batch);
    const auto prepared = state_->preparer.get(plan, rule.values().summed_as());
    const std::size_t frames = batch.chunks.size();

    BatchResult result;
    for (const Integration& integration : plan->integrations) {
      result.integrations.push_back(allocate_result(integration, frames, resources_.buffers));
    }
    if (plan->statistics_cut) result.statistics.resize(frames);
    result.spots.resize(plan->spot_searches.size());
    const std::size_t wave_size = wave_.useful_size(batch.format, prepared->sums_bytes);
    for (std::size_t first = 0; first < frames; first += wave_size) {
      const auto chunks = std::span(batch.chunks).subspan(first, std::min(wave_size, frames - first));
      wave_.open(batch.format, chunks, prepared->dense);
      if (prepared->tiled || (rule.values().refuses_negatives && rule.values().are_counts()))
        sum_tiles(*plan, *prepared, rule);
      finish_wave(*plan, *prepared, rule, first, result);
      find_spots(*plan, rule.values(), wave_, resources_, result);
    }
    return result;
  }

  DenseFrames decompress(const Batch& batch, Memory where) override {
    require_host_memory(batch.memory);
    require_host_memory(where);
    check_shape(batch.format.shape);
    const std::size_t frames = batch.chunks.size();
    const std::size_t frame_bytes = batch.format.frame_bytes();
    DenseFrames result{.pixels = resources_.buffers.allocate(frames * frame_bytes)};
    const std::size_t wave_size = wave_.useful_size(batch.format, 0);
    for (std::size_t first = 0; first < frames; first += wave_size) {
      std::byte* output = result.pixels.data() + first * frame_bytes;
      wave_.decode_into(batch.format, std::span(batch.chunks).subspan(first, std::min(wave_size, frames - first)),
                        output);
      for (std::size_t frame = 0; frame < wave_.size(); ++frame) {
        result.faults.push_back(wave_.fault(frame));
        // Pooled memory would show an earlier frame.
        if (result.faults.back() != ChunkFault::none) std::memset(output + frame * frame_bytes, 0, frame_bytes);
      }
    }
    return result;
  }

  SparseFrames sparsify(const std::shared_ptr<const Plan>& plan, const Batch& batch, double cut,
                        Memory where) override {
    require_host_memory(batch.memory);
    require_host_memory(where);
    check_frames(*plan, batch.format);
    return sparsifier_.run(*plan, batch, cut, wave_, resources_);
  }

  void carry_flags(const Batch& raw, const Buffer& dense, DataType type) override {
    check_carrying(raw, dense, type, Memory::host);
    const DenseFrames decoded = decompress(raw, Memory::host);
    const std::size_t pixels = raw.format.shape.pixels();
    visit_pixel_type(raw.format.type, [&]<typename T>(T /*zero*/) {
      resources_.threads.for_each(raw.chunks.size(), [&, valid = valid_values(raw)](std::size_t frame) {
        if (decoded.faults[frame] != ChunkFault::none) return;
        const T* values = decoded.pixels.as<T>().data();
        for (std::size_t index = frame * pixels; index < (frame + 1) * pixels; ++index) {
          if (valid.is_flag(values[index])) set_flag(dense.data(), index, type);
        }
      });
    });
  }

  Buffer gather(const StridedFrames& frames) override {
    require_host_memory(frames.memory);
    check_shape(frames.shape);
    Buffer packed =
        resources_.buffers.allocate(frames.count * frames.shape.pixels() * size_of(gathered_type(frames.type)));
    gather_on_host(frames, packed.data(), resources_.threads);
    return packed;
  }

  Buffer copy(Bytes bytes, Memory from, Memory to) override {
    require_host_memory(from);
    require_host_memory(to);
    Buffer copied = resources_.buffers.allocate(bytes.size());
    std::copy(bytes.begin(), bytes.end(), copied.data());
    return copied;
  }

  [[nodiscard]] std::uintptr_t stream() const override { return 0; }
  void wait_for(std::uintptr_t /*other_stream*/) override {}

 private:
  void sum_tiles(const Plan& plan, const PreparedPlan& prepared, const PixelRule& rule) {
    while (totals_.size() < wave_.size()) totals_.emplace_back();
    const auto reset = [&](std::size_t frame) { totals_[frame].reset(plan, prepared); };
    // Waking the threads takes longer than clearing a few accumulators.
    if (prepared.sums_bytes < (std::size_t{1} << 20U)) {
      for (std::size_t frame = 0; frame < wave_.size(); ++frame) reset(frame);
    } else {
      resources_.threads.for_each(wave_.size(), reset);
    }
    TilePass{plan, prepared, rule, wave_, totals_}.run(resources_.threads);
  }

  void finish_wave(const Plan& plan, const PreparedPlan& prepared, const PixelRule& rule, std::size_t first,
                   BatchResult& result) {
    const std::size_t frames = wave_.size();
    for (std::size_t frame = 0; frame < frames; ++frame) result.faults.push_back(wave_.fault(frame));
    if (rule.values().refuses_negatives) refuse_negatives(plan, rule, std::span(result.faults).last(frames));
    const std::size_t statistics_tasks = plan.statistics_cut ? frames : 0;
    // Frames take turns with the same bins, whose weights are then in the cache.
    resources_.threads.for_each(statistics_tasks + prepared.bin_tasks.size() * frames, [&](std::size_t task) {
      const std::size_t frame = task % frames;
      if (task < statistics_tasks) {
        result.statistics[first + frame] = statistics_of(plan, prepared, rule, frame);
        return;
      }
      const auto [index, bins] = prepared.bin_tasks[(task - statistics_tasks) / frames];
      const Integration& integration = plan.integrations[index];
      const PreparedIntegration& part = prepared.integrations[index];
      const ResultRow row(result.integrations[index], first + frame, integration.matrix->bins);
      if (wave_.fault(frame) != ChunkFault::none) {
        row.clear(bins);
      } else if (part.striped) {
        finish_bins(integration, part.striped->tiled, totals_[frame].integrations[index], bins, row);
      } else {
        integrate_dense(integration, *part.dense, bins, wave_.dense(frame), rule, row);
      }
    });
  }

  void refuse_negatives(const Plan& plan, const PixelRule& rule, std::span<ChunkFault> faults) {
    resources_.threads.for_each(faults.size(), [&](std::size_t frame) {
      if (faults[frame] != ChunkFault::none) return;
      const bool found = rule.values().are_counts() ? totals_[frame].others.has_unexplained
                                                    : holds_unexplained(plan, wave_.dense(frame), rule);
      if (found) faults[frame] = ChunkFault::negative_counts;
    });
  }

  [[nodiscard]] FrameStatistics statistics_of(const Plan& plan, const PreparedPlan& prepared, const PixelRule& rule,
                                              std::size_t frame) const {
    if (wave_.fault(frame) != ChunkFault::none) return {.maximum = NAN};
    if (!rule.values().are_counts()) return dense_statistics(plan, wave_.dense(frame), rule);
    return totals_[frame].statistics(plan, prepared);
  }

  std::shared_ptr<EngineState> state_;
  Resources& resources_;
  Wave wave_;
  std::deque<FrameTotals> totals_;
  Sparsifier sparsifier_;
};

class CpuEngine final : public Engine {
 public:
  explicit CpuEngine(std::size_t threads) : state_(std::make_shared<EngineState>(threads)) {}

  [[nodiscard]] std::string device() const override { return "cpu"; }

  [[nodiscard]] std::string description() const override {
    return fmt::format("{} thread{}, {}", threads(), threads() == 1 ? "" : "s", vector_instructions());
  }

  [[nodiscard]] Memory memory() const override { return Memory::host; }

  /// Further workers fill the threads' pauses between the steps of the first.
  [[nodiscard]] std::size_t useful_workers() const override {
    return threads() < 4 ? 1 : std::clamp<std::size_t>(threads() / 4, 2, 4);
  }

  [[nodiscard]] std::size_t useful_batch(const Plan& plan) const override {
    const std::size_t stripes = Stripes(std::max<std::size_t>(plan.shape.pixels(), 1), threads()).count();
    return lanes * std::clamp<std::size_t>(divide_up(8 * threads(), stripes), 2, 32);
  }

  void prepare(const std::shared_ptr<const Plan>& plan, DataType type) override {
    check_frames(*plan, {.shape = plan->shape, .type = type});
    state_->preparer.get(plan, type);
  }

  std::unique_ptr<Worker> make_worker() override { return std::make_unique<CpuWorker>(state_); }
  Buffer allocate_input(std::size_t bytes) override { return state_->resources.buffers.allocate(bytes); }

 private:
  [[nodiscard]] std::size_t threads() const { return state_->resources.threads.threads(); }

  std::shared_ptr<EngineState> state_;
};

}  // namespace
}  // namespace cpu

std::shared_ptr<Engine> make_cpu_engine(std::size_t threads) { return std::make_shared<cpu::CpuEngine>(threads); }

}  // namespace ringstream
