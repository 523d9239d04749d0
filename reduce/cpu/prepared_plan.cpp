#include "reduce/cpu/prepared_plan.hpp"

#include "reduce/engine/checks.hpp"

namespace ringstream::cpu {
namespace {

/// `first` counts the work up to each bin.
void add_bin_tasks(std::size_t integration, std::span<const std::uint32_t> first, std::size_t work_per_task,
                   std::vector<BinTask>& tasks) {
  std::size_t begin = 0;
  for (std::size_t end = 1; end < first.size(); ++end) {
    if (end + 1 < first.size() && first[end] - first[begin] + (end - begin) < work_per_task) continue;
    tasks.push_back({integration, {begin, end}});
    begin = end;
  }
}

}  // namespace

std::shared_ptr<const PreparedPlan> PlanPreparer::get(const std::shared_ptr<const Plan>& plan, DataType type) {
  const bool floats = type == DataType::float32;
  return plans_.get(plan, floats ? 1 : 0, [&] { return std::make_shared<const PreparedPlan>(prepare(*plan, floats)); });
}

PreparedPlan PlanPreparer::prepare(const Plan& plan, bool floats) {
  check_plan(plan);
  PreparedPlan prepared{.stripes = Stripes(plan.shape.pixels(), threads_.threads())};
  prepared.unmasked_pixels = static_cast<std::size_t>(std::count(plan.mask.values.begin(), plan.mask.values.end(), 0));
  for (std::size_t index = 0; index < plan.integrations.size(); ++index) {
    const Integration& integration = plan.integrations[index];
    PreparedIntegration& part = prepared.integrations.emplace_back();
    if (integration.linear() && !floats) {
      part.striped = striped(integration, plan.mask, prepared.stripes);
      add_bin_tasks(index, part.striped->tiled.first_accumulator, 8192, prepared.bin_tasks);
      prepared.sums_bytes += part.striped->tiled.accumulators.size() * (sizeof(FrameSums) + 2 * sizeof(std::int64_t));
      prepared.tiled = true;
    } else {
      part.dense = std::make_shared<const DenseMatrix>(integration, plan);
      add_bin_tasks(index, part.dense->entries.first, 131072, prepared.bin_tasks);
      prepared.dense = true;
    }
  }
  prepared.dense |= floats || !plan.spot_searches.empty();
  // With nothing else to do, the tiles are still decoded to find faults.
  prepared.tiled |= !floats && (plan.statistics_cut || !prepared.dense);
  return prepared;
}

std::shared_ptr<const StripedMatrix> PlanPreparer::striped(const Integration& integration, const Mask& mask,
                                                           const Stripes& stripes) {
  {
    const std::scoped_lock lock(matrices_mutex_);
    std::erase_if(matrices_, [](const auto& matrix) { return matrix.expired(); });
    for (const auto& candidate : matrices_) {
      const auto known = candidate.lock();
      if (known && known->source.matrix == integration.matrix && known->source.dark == integration.dark &&
          known->source.normalization == integration.normalization && known->mask == mask) {
        return {known, &known->striped};
      }
    }
  }
  const auto made = std::make_shared<const SharedMatrix>(
      SharedMatrix{integration, mask, stripe_matrix(integration, mask, stripes, threads_)});
  const std::scoped_lock lock(matrices_mutex_);
  matrices_.push_back(made);
  return {made, &made->striped};
}

}  // namespace ringstream::cpu
