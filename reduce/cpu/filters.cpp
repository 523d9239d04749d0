#include "reduce/cpu/filters.hpp"

#include <hwy/contrib/sort/vqsort.h>

#include <bit>
#include <span>

namespace ringstream::cpu {
namespace {

BinMoments moments_of(std::span<const Sample> samples, bool from_scatter) {
  BinMoments moments;
  if (from_scatter) {
    for (const Sample& sample : samples) moments.add_scatter(sample);
  } else {
    for (const Sample& sample : samples) moments.add(sample);
  }
  return moments;
}

/// Each round drops the outliers for good and sums the rest again. A pixel that is split over several bins is judged
/// in each alone. Hybrid errors clip by the scatter and report Poisson errors; no errors clip by the scatter too.
BinSums clipped_sums(std::vector<Sample>& samples, const SigmaClip& clip, ErrorModel errors) {
  const bool by_scatter = errors != ErrorModel::poisson && errors != ErrorModel::counting;
  BinMoments moments = moments_of(samples, by_scatter);
  for (int round = 0; round < clip.iterations && moments.normalization != 0 && moments.count != 0; ++round) {
    const auto outlier = [mean = moments.mean(), distance = moments.clip_distance(clip.threshold)](const Sample& one) {
      return std::fabs(BinMoments::value_of(one) - mean) > distance;
    };
    if (std::erase_if(samples, outlier) == 0) break;
    moments = moments_of(samples, by_scatter);
  }
  return (errors == ErrorModel::hybrid ? moments_of(samples, false) : moments).sums();
}

/// An integer that sorts as the float does.
std::uint64_t sortable_bits(float key) {
  const auto bits = std::bit_cast<std::uint32_t>(key);
  return (bits >> 31U) != 0 ? ~bits : bits | 0x80000000U;
}

BinSums quantile_sums(std::span<const Sample> samples, const Quantiles& quantiles) {
  thread_local const hwy::Sorter sorter;
  thread_local std::vector<std::uint64_t> storage;
  storage.resize(samples.size());
  const std::span<std::uint64_t> order(storage);
  for (std::size_t index = 0; index < samples.size(); ++index) {
    order[index] = sortable_bits(quantile_key(samples[index])) << 32U | index;
  }
  if (order.size() > 1) sorter(order.data(), order.size(), hwy::SortAscending());

  double total = 0;
  for (const std::uint64_t place : order) total += quantile_span(samples[static_cast<std::uint32_t>(place)]);
  const auto low = static_cast<float>(quantiles.low * total);
  const auto high = static_cast<float>(quantiles.high * total);
  BinSums sums;
  double passed = 0;
  for (const std::uint64_t place : order) {
    const Sample& sample = samples[static_cast<std::uint32_t>(place)];
    const auto before = static_cast<float>(passed);
    passed += quantile_span(sample);
    if (is_within(before, static_cast<float>(passed), low, high)) add_to_quantile(sums, sample);
  }
  return sums;
}

}  // namespace

BinSums reduce_samples(const Integration& integration, std::vector<Sample>& samples) {
  if (const auto* clip = std::get_if<SigmaClip>(&integration.statistic)) {
    return clipped_sums(samples, *clip, integration.errors);
  }
  if (const auto* quantiles = std::get_if<Quantiles>(&integration.statistic)) return quantile_sums(samples, *quantiles);
  return moments_of(samples, integration.errors == ErrorModel::azimuthal).sums();
}

}  // namespace ringstream::cpu
