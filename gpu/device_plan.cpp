#include "gpu/device_plan.hpp"

#include <map>
#include <mutex>

#include "gpu/memory.hpp"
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

/// `accumulator_base` holds the number of accumulators for now.
DeviceMatrix upload_fused(const Integration& integration, const Plan& plan, TileLayout layout, PlanUploader& uploader,
                          ThreadPool& pool) {
  const TiledMatrix tiled = tile_matrix(integration, plan.mask, {layout.pixels(), longest_scheduled_run}, pool);
  const RunSchedule schedule = schedule_runs(tiled, layout, pool);
  return {.steps = uploader.upload<Step>(schedule.steps.as<const Step>()),
          .stream_starts = uploader.upload(schedule.stream_starts),
          .accumulators = uploader.upload(tiled.accumulators),
          .first_accumulator = uploader.upload(tiled.first_accumulator),
          .normalization = uploader.upload(integration.normalization),
          .dark = uploader.upload(integration.dark),
          .bins = static_cast<std::uint32_t>(integration.matrix->bins),
          .accumulator_base = static_cast<std::uint32_t>(tiled.accumulators.size()),
          .variance = fused_variance(integration.errors),
          .extrema = integration.extrema};
}

DenseMatrix upload_dense(const Integration& integration, const Plan& plan, PlanUploader& uploader) {
  const BinMajorMatrix rows = by_bin(*integration.matrix, plan);
  return {.first = uploader.upload(rows.first),
          .pixel = uploader.upload(rows.pixel),
          .weight = uploader.upload(rows.weight),
          .normalization = uploader.upload(integration.normalization),
          .dark = uploader.upload(integration.dark),
          .bins = static_cast<std::uint32_t>(integration.matrix->bins),
          .entries = static_cast<std::uint32_t>(rows.pixel.size()),
          .errors = integration.errors};
}

}  // namespace

DevicePlan::DevicePlan(const Plan& plan, std::optional<DataType> type, int ordinal, ThreadPool& pool) {
  check_plan(plan);
  PlanUploader uploader(ordinal, storage);
  unmasked = uploader.upload(unmasked_bits(plan.mask));
  if (!type) return;

  const TileLayout layout{static_cast<std::uint32_t>(8 * size_of(*type))};
  needs_dense_frames = type == DataType::float32;
  integrations.resize(plan.integrations.size());
  // Side by side, so that one's upload overlaps another's tiling.
  pool.for_each(integrations.size(), [&](std::size_t index) {
    const Integration& integration = plan.integrations[index];
    if (integration.linear() && type != DataType::float32) {
      integrations[index] = upload_fused(integration, plan, layout, uploader, pool);
    } else {
      integrations[index] = upload_dense(integration, plan, uploader);
    }
  });

  std::vector<DeviceMatrix> matrices;
  for (auto& integration : integrations) {
    if (auto* matrix = std::get_if<DeviceMatrix>(&integration)) {
      accumulators += std::exchange(matrix->accumulator_base, accumulators);
      matrices.push_back(*matrix);
    } else {
      needs_dense_frames = true;
    }
  }
  fused = {uploader.upload(matrices), matrices.size()};
}

}  // namespace ringstream::gpu
