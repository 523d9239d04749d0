#include <cmath>

#include "tests/unit/engine/samples.hpp"

namespace ringstream::testing {

std::shared_ptr<const SparseMatrix> make_matrix(Shape shape, std::size_t bins,
                                                const std::function<PixelWeights(std::size_t)>& weights) {
  auto matrix = std::make_shared<SparseMatrix>();
  matrix->bins = bins;
  matrix->first.push_back(0);
  for (std::size_t pixel = 0; pixel < shape.pixels(); ++pixel) {
    for (const auto& [bin, weight] : weights(pixel)) {
      matrix->bin.push_back(static_cast<std::uint32_t>(bin));
      matrix->weight.push_back(static_cast<float>(weight));
    }
    matrix->first.push_back(static_cast<std::uint32_t>(matrix->bin.size()));
  }
  return matrix;
}

std::shared_ptr<const SparseMatrix> ring_matrix(Shape shape, std::size_t bins, bool split) {
  return make_matrix(shape, bins, [&](std::size_t pixel) -> PixelWeights {
    const std::size_t row = pixel / shape.columns;
    const double y = static_cast<double>(row) / static_cast<double>(shape.rows) - 0.41;
    const double x = static_cast<double>(pixel % shape.columns) / static_cast<double>(shape.columns) - 0.57;
    const double place = std::hypot(x, y) / 0.83 * static_cast<double>(bins - 2);
    const auto bin = static_cast<std::size_t>(place);
    const double spill = 2 * (place - std::floor(place)) - 1;
    if (!split || spill < 0) return {{bin, 1}};
    return {{bin, 1 - spill}, {bin + 1, spill}};
  });
}

std::shared_ptr<const SparseMatrix> scattered_matrix(Shape shape, std::size_t bins, Random& random) {
  return make_matrix(shape, bins, [&](std::size_t /*pixel*/) {
    PixelWeights weights(random.below(5));
    for (auto& weight : weights) weight = {random.below(bins), random.chance(0.02) ? 0 : random.between(0, 1)};
    return weights;
  });
}

std::shared_ptr<const Image<float>> random_image(Shape shape, double low, double high, Random& random) {
  auto image = std::make_shared<Image<float>>(shape);
  for (float& value : image->values) value = static_cast<float>(random.between(low, high));
  return image;
}

std::shared_ptr<Plan> masked_plan(Shape shape, Random& random) {
  auto plan = std::make_shared<Plan>(Plan{.shape = shape, .mask = Mask(shape)});
  for (std::size_t pixel = 0; pixel < shape.pixels(); ++pixel) {
    const bool masked = pixel / shape.columns % 50 >= 47 || random.chance(0.02);
    plan->mask.values[pixel] = masked ? static_cast<std::uint8_t>(1U << random.below(8)) : 0;
  }
  return plan;
}

std::shared_ptr<Plan> linear_plan(Shape shape, Random& random) {
  auto plan = masked_plan(shape, random);
  const auto normalization = random_image(shape, 0.5, 1.5, random);
  const auto patch = make_matrix(shape, 3, [&](std::size_t pixel) {
    return pixel > shape.pixels() / 2 && pixel % 7 < 3 ? PixelWeights{{pixel % 7, 1}} : PixelWeights{};
  });
  plan->integrations = {
      {.matrix = ring_matrix(shape, 40), .normalization = normalization, .errors = ErrorModel::poisson, .sums = true},
      {.matrix = scattered_matrix(shape, 300, random),
       .normalization = normalization,
       .dark = random_image(shape, 1, 3, random),
       .errors = ErrorModel::counting,
       .sums = true},
      {.matrix = patch, .extrema = true}};
  plan->statistics_cut = 2.5;
  return plan;
}

std::shared_ptr<Plan> mixed_plan(Shape shape, Random& random) {
  auto plan = linear_plan(shape, random);
  Integration integration = plan->integrations.front();
  integration.statistic = Quantiles{};
  plan->integrations.insert(plan->integrations.begin(), integration);
  integration.statistic = SigmaClip{.threshold = 3};
  plan->integrations.push_back(integration);
  integration.statistic = Mean{};
  integration.errors = ErrorModel::azimuthal;
  plan->integrations.push_back(integration);
  return plan;
}

}  // namespace ringstream::testing
