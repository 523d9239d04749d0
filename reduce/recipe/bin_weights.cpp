#include "reduce/recipe/bin_weights.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ringstream {

void BinWeights::add(const BinWeights& other, double factor) {
  weight.resize(other.weight.size());
  pixels.resize(other.pixels.size());
  variance.resize(other.variance.size());
  std::vector<BinCovariance> terms;
  for (const BinWeights* part : {static_cast<const BinWeights*>(this), &other}) {
    part->correlation.for_each_pair(0, variance.size(), [&](std::size_t bin, std::size_t later, double shared) {
      terms.push_back({static_cast<std::uint32_t>(bin), static_cast<std::uint32_t>(later),
                       shared * std::sqrt(part->variance[bin] * part->variance[later])});
    });
  }
  for (std::size_t bin = 0; bin < weight.size(); ++bin) {
    weight[bin] += factor * other.weight[bin];
    pixels[bin] += other.pixels[bin];
    variance[bin] += other.variance[bin];
  }
  correlation = correlation_of_terms(std::move(terms), variance);
}

BinWeights sums_of_bins(const Plan& plan, std::size_t integration) {
  const SparseMatrix& matrix = *plan.integrations[integration].matrix;
  const Image<float>* normalization = plan.integrations[integration].normalization.get();
  BinWeights bins{.weight = std::vector<double>(matrix.bins),
                  .pixels = std::vector<double>(matrix.bins),
                  .variance = std::vector<double>(matrix.bins)};
  for (std::size_t pixel = 0; pixel < plan.mask.values.size(); ++pixel) {
    if (plan.mask.values[pixel] != 0) continue;
    const double own = normalization == nullptr ? 1 : normalization->values[pixel];
    for (std::uint32_t entry = matrix.first[pixel]; entry < matrix.first[pixel + 1]; ++entry) {
      const double share = matrix.weight[entry];
      bins.weight[matrix.bin[entry]] += share * own;
      bins.pixels[matrix.bin[entry]] += share;
      bins.variance[matrix.bin[entry]] += share * share;
    }
  }
  return bins;
}

BinWeights weights_of_bins(const Plan& plan, std::size_t integration) {
  BinWeights bins = sums_of_bins(plan, integration);
  bins.correlation = correlation_of_bins(*plan.integrations[integration].matrix, plan.mask);
  return bins;
}

void add_moments_of_q(const Plan& plan, std::size_t integration, const Image<double>& q, BinWeights& bins) {
  const SparseMatrix& matrix = *plan.integrations[integration].matrix;
  const Image<float>* normalization = plan.integrations[integration].normalization.get();
  bins.q_squares.assign(matrix.bins, 0);
  bins.q_fourths.assign(matrix.bins, 0);
  for (std::size_t pixel = 0; pixel < plan.mask.values.size(); ++pixel) {
    if (plan.mask.values[pixel] != 0) continue;
    const double square = q.values[pixel] * q.values[pixel];
    const double own = square * (normalization == nullptr ? 1 : normalization->values[pixel]);
    for (std::uint32_t entry = matrix.first[pixel]; entry < matrix.first[pixel + 1]; ++entry) {
      bins.q_squares[matrix.bin[entry]] += matrix.weight[entry] * own;
      bins.q_fourths[matrix.bin[entry]] += matrix.weight[entry] * own * square;
    }
  }
}

BinCorrelation correlation_of_terms(std::vector<BinCovariance> terms, std::span<const double> variance) {
  const auto pair_of = [](const BinCovariance& term) { return std::pair(term.bin, term.later); };
  std::ranges::sort(terms, {}, pair_of);
  BinCorrelation correlation{.first = std::vector<std::uint32_t>(variance.size() + 1)};
  for (auto term = terms.begin(); term != terms.end();) {
    const auto [bin, later] = pair_of(*term);
    double covariance = 0;
    for (; term != terms.end() && pair_of(*term) == std::pair(bin, later); ++term) covariance += term->value;
    const double both = std::sqrt(variance[bin] * variance[later]);
    if (covariance == 0 || both == 0) continue;
    ++correlation.first[bin + 1];
    correlation.other.push_back(later);
    correlation.coefficient.push_back(static_cast<float>(covariance / both));
  }
  std::partial_sum(correlation.first.begin(), correlation.first.end(), correlation.first.begin());
  return correlation.other.empty() ? BinCorrelation() : correlation;
}

}  // namespace ringstream
