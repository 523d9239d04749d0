#include "gpu/device_plan.hpp"

#include <map>
#include <mutex>

#include "core/errors.hpp"
#include "gpu/dense_matrix.hpp"
#include "gpu/memory.hpp"
#include "gpu/pixel_table.hpp"
#include "gpu/run_schedule.hpp"
#include "gpu/runtime.hpp"
#include "reduce/engine/checks.hpp"

namespace ringstream::gpu {
namespace {

/// Copies arrays to the card, into memory that `storage` owns. Thread-safe.
class PlanUploader {
 public:
  PlanUploader(int ordinal, std::vector<Buffer>& storage) : ordinal_(ordinal), storage_(storage) {}

  template <typename T>
  const T* upload(std::span<const T> values) {
    const DeviceScope scope(ordinal_);
    const Buffer memory = allocate_memory(ordinal_, Memory::device, values.size_bytes());
    stream_.copy(memory.data(), values.data(), values.size_bytes());
    stream_.finish();
    const std::scoped_lock lock(storage_mutex_);
    return storage_.emplace_back(memory).template as<T>().data();
  }

  template <typename T>
  const T* upload(const std::vector<T>& values) {
    return upload(std::span<const T>(values));
  }

  /// Integrations mostly share their images, which are then uploaded once.
  const float* upload(const std::shared_ptr<const Image<float>>& image) {
    if (!image) return nullptr;
    const std::scoped_lock lock(images_mutex_);
    const float*& uploaded = images_[image.get()];
    if (uploaded == nullptr) uploaded = upload(image->values);
    return uploaded;
  }

 private:
  int ordinal_;
  Stream stream_;
  std::mutex storage_mutex_;
  std::vector<Buffer>& storage_;
  std::mutex images_mutex_;
  std::map<const Image<float>*, const float*> images_;
};

std::vector<std::uint32_t> unmasked_bits(const Mask& mask) {
  constexpr std::size_t largest_tile = TileLayout{8}.pixels();
  std::vector<std::uint32_t> words((mask.values.size() + largest_tile - 1) / largest_tile * largest_tile / 32);
  for (std::size_t pixel = 0; pixel < mask.values.size(); ++pixel) {
    words[pixel / 32] |= static_cast<std::uint32_t>(mask.values[pixel] == 0) << (pixel % 32);
  }
  return words;
}

Variance fused_variance(ErrorModel errors) {
  if (errors == ErrorModel::none) return Variance::none;
  return errors == ErrorModel::counting ? Variance::counting : Variance::poisson;
}

std::uint32_t entry_flags(const DeviceMatrix& matrix) {
  return (matrix.variance == Variance::counting ? PixelEntry::counting : 0) |
         (matrix.variance == Variance::poisson ? PixelEntry::poisson : 0) | (matrix.extrema ? PixelEntry::extrema : 0);
}

DeviceMatrix upload_fused(const Integration& integration, const TiledMatrix& tiled, TileLayout layout,
                          PlanUploader& uploader, ThreadPool& pool) {
  const RunSchedule schedule = schedule_runs(tiled, layout, pool);
  return {.steps = uploader.upload<Step>(schedule.steps.as<const Step>()),
          .stream_starts = uploader.upload(schedule.stream_starts),
          .accumulators = uploader.upload(tiled.accumulators),
          .first_accumulator = uploader.upload(tiled.first_accumulator),
          .normalization = uploader.upload(integration.normalization),
          .dark = uploader.upload(integration.dark),
          .bins = static_cast<std::uint32_t>(integration.matrix->bins),
          .variance = fused_variance(integration.errors),
          .extrema = integration.extrema};
}

}  // namespace

DevicePlan::DevicePlan(const Plan& plan, std::optional<DataType> type, int ordinal, ThreadPool& pool) {
  check_plan(plan);
  PlanUploader uploader(ordinal, storage);
  unmasked = uploader.upload(unmasked_bits(plan.mask));
  if (!type) return;

  const TileLayout layout{static_cast<std::uint32_t>(8 * size_of(*type))};
  needs_dense_frames = type == DataType::float32 || !plan.spot_searches.empty();
  integrations.resize(plan.integrations.size());
  std::vector<TiledMatrix> tiled(integrations.size());
  // Side by side, so that one's upload overlaps another's tiling.
  pool.for_each(integrations.size(), [&](std::size_t index) {
    const Integration& integration = plan.integrations[index];
    if (integration.linear() && type != DataType::float32) {
      tiled[index] = tile_matrix(integration, plan.mask, {layout.pixels(), longest_scheduled_run}, pool);
      integrations[index] = upload_fused(integration, tiled[index], layout, uploader, pool);
    } else {
      integrations[index] =
          upload_dense_matrix(integration, plan, pool, [&](Bytes bytes) { return uploader.upload(bytes); });
    }
  });

  std::vector<DeviceMatrix> matrices;
  std::vector<TablePart> parts;
  for (std::size_t index = 0; index < integrations.size(); ++index) {
    auto* const matrix = std::get_if<DeviceMatrix>(&integrations[index]);
    needs_dense_frames = needs_dense_frames || matrix == nullptr;
    if (matrix == nullptr) continue;
    if (accumulators + tiled[index].accumulators.size() > PixelEntry::accumulator_mask) {
      throw InputError("the reductions have too many bins together for the GPU");
    }
    matrix->accumulator_base = accumulators;
    accumulators += static_cast<std::uint32_t>(tiled[index].accumulators.size());
    extrema = extrema || matrix->extrema;
    matrices.push_back(*matrix);
    parts.push_back({&tiled[index], matrix->accumulator_base | entry_flags(*matrix)});
  }
  if (matrices.empty()) return;
  fused = {uploader.upload(matrices), matrices.size()};
  const PixelTable table = make_pixel_table(parts, layout, pool);
  first_entry = uploader.upload<std::uint32_t>(table.first_entry.as<const std::uint32_t>());
  entries = uploader.upload<PixelEntry>(table.entries.as<const PixelEntry>());
}

}  // namespace ringstream::gpu
