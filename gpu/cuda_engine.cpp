#include "gpu/cuda_engine.hpp"

#include <algorithm>

#include "core/errors.hpp"
#include "gpu/device.hpp"
#include "gpu/runtime.hpp"
#include "reduce/engine/checks.hpp"

namespace ringstream {
namespace gpu {
namespace {

/// One for all cards, so that any of them can take a batch without a staging copy.
std::shared_ptr<MemoryPool> shared_pinned_pool(int ordinal) {
  static std::mutex mutex;
  static std::weak_ptr<MemoryPool> in_use;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<MemoryPool> pool = in_use.lock();
  if (!pool) in_use = pool = std::make_shared<MemoryPool>(ordinal, Memory::host);
  return pool;
}

}  // namespace

Device::Device(int device_ordinal, std::size_t threads)
    : ordinal(device_ordinal),
      host_threads(threads),
      pinned_pool(shared_pinned_pool(ordinal)),
      device_pool(std::make_shared<MemoryPool>(ordinal, Memory::device)) {
  const DeviceScope scope(ordinal);
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, ordinal), "reading its properties");
  name = properties.name;
  room_for_eight_frames = configure_fused_kernels();
  room_for_large_blocks = configure_expanding_kernels();
  check(cudaGetLastError(),
        fmt::format("loading the kernels for {} (compute capability {}.{})", name, properties.major, properties.minor));
}

std::shared_ptr<const DevicePlan> Device::plan_for(const std::shared_ptr<const Plan>& plan,
                                                   std::optional<DataType> type) {
  // Signed and unsigned pixels share a layout.
  if (type == DataType::int16) type = DataType::uint16;
  if (type == DataType::int32) type = DataType::uint32;
  return plans.get(plan, type ? static_cast<int>(*type) : -1,
                   [&] { return std::make_shared<const DevicePlan>(*plan, type, ordinal, host_threads); });
}

void Device::claim_results(Memory where) {
  if (where == Memory::device) check(cudaDeviceSynchronize(), "waiting for other users of its memory");
}

namespace {

class CudaEngine final : public Engine {
 public:
  CudaEngine(int ordinal, std::size_t threads) : device_(std::make_shared<Device>(ordinal, threads)) {}

  [[nodiscard]] std::string device() const override { return fmt::format("cuda:{}", device_->ordinal); }
  [[nodiscard]] std::string description() const override { return device_->name; }
  [[nodiscard]] Memory memory() const override { return Memory::device; }

  /// One copies to the card, one computes and one copies back, and each has a successor waiting. They also stage what
  /// is not pinned, at about 10 GB/s a core.
  [[nodiscard]] std::size_t useful_workers() const override { return 6; }

  [[nodiscard]] std::size_t useful_batch(const Plan& plan) const override {
    // Half as many would fill the card, but each copy has a fixed cost on the bus.
    constexpr std::size_t pixels_that_fill_a_card = std::size_t{600} << 20U;
    // Beyond this, a batch's sums fall out of the cache.
    constexpr std::size_t most_bins = std::size_t{600} << 10U;
    std::size_t bins = 1;
    for (const Integration& integration : plan.integrations) bins += integration.matrix->bins;
    const std::size_t frames = std::min(pixels_that_fill_a_card / (plan.shape.pixels() + 1), most_bins / bins);
    return std::clamp<std::size_t>(frames / 8 * 8, bins <= std::size_t{1} << 20U ? 16 : 8, 512);
  }

  void prepare(const std::shared_ptr<const Plan>& plan, DataType type) override {
    check_frames(*plan, {.shape = plan->shape, .type = type});
    const DeviceScope scope(device_->ordinal);
    device_->plan_for(plan, type);
  }

  std::unique_ptr<Worker> make_worker() override {
    const DeviceScope scope(device_->ordinal);
    return make_cuda_worker(device_);
  }

  [[nodiscard]] std::optional<DeviceMemory> memory_use() const override {
    const DeviceScope scope(device_->ordinal);
    std::size_t available = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&available, &total), "measuring its memory");
    return DeviceMemory{.used = total - available, .total = total};
  }

  Buffer allocate_input(std::size_t bytes) override { return device_->pinned_pool->allocate(bytes); }
  std::shared_ptr<void> pin_input(Bytes memory) override { return device_->pinned_pool->adopt(memory); }

 private:
  std::shared_ptr<Device> device_;
};

}  // namespace
}  // namespace gpu

std::optional<std::string> cuda_unavailable() {
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) return "no NVIDIA driver is installed";
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  cudaGetLastError();
  if (status == cudaErrorInsufficientDriver) {
    return fmt::format("the NVIDIA driver is for CUDA {}, and this program needs one for CUDA {}", driver / 1000,
                       CUDART_VERSION / 1000);
  }
  if (status != cudaSuccess) return cudaGetErrorString(status);
  return count == 0 ? std::optional<std::string>("no NVIDIA GPU was found") : std::nullopt;
}

std::shared_ptr<Engine> make_cuda_engine(int ordinal, std::size_t threads) {
  if (const auto reason = cuda_unavailable()) throw DeviceError("cannot use cuda:{}: {}", ordinal, *reason);
  int count = 0;
  gpu::check(cudaGetDeviceCount(&count), "counting devices");
  if (ordinal < 0 || ordinal >= count) {
    throw DeviceError("cannot use cuda:{}: this machine has cuda:0 to cuda:{}", ordinal, count - 1);
  }
  return std::make_shared<gpu::CudaEngine>(ordinal, threads);
}

}  // namespace ringstream
