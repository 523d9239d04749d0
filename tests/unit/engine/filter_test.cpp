#include <cmath>

#include "tests/unit/engine/engine_fixture.hpp"

namespace ringstream::testing {
namespace {

Integration corrected_rings(Shape shape, std::size_t bins, bool split, Random& random) {
  return {.matrix = ring_matrix(shape, bins, split),
          .normalization = random_image(shape, 0.9, 1.1, random),
          .dark = random_image(shape, 0.5, 1, random),
          .sums = true};
}

Frames filter_frames(Shape shape, DataType type, Random& random) {
  Frames frames{{shape, type}};
  frames.add(Content::noise, random).add(Content::sparse, random).add(Content::patchy, random);
  return frames.add(Content::flagged, random);
}

TEST_P(EngineTest, FiltersBesideLinearIntegrationsBriefly) {
  const auto plan = mixed_plan(brief_shape, random);
  for (const DataType type : pixel_types) EXPECT_TRUE(reduces(plan, filter_frames(brief_shape, type, random)));
}

TEST_P(EngineTest, GivesAzimuthalErrorsInTheOrderOfVisiting) {
  for (const bool reversed : {false, true}) {
    const auto plan = masked_plan(odd_shape, random);
    plan->rows_reversed = reversed;
    plan->integrations = {corrected_rings(odd_shape, 50, true, random),
                          {.matrix = scattered_matrix(odd_shape, 9000, random)}};
    for (Integration& integration : plan->integrations) integration.errors = ErrorModel::azimuthal;
    EXPECT_TRUE(reduces(plan, filter_frames(odd_shape, DataType::uint32, random))) << "reversed " << reversed;
  }
}

TEST_P(EngineTest, ClipsUnderEveryErrorModel) {
  const Frames frames = filter_frames(odd_shape, DataType::uint16, random);
  for (const ErrorModel errors :
       {ErrorModel::none, ErrorModel::counting, ErrorModel::poisson, ErrorModel::azimuthal, ErrorModel::hybrid}) {
    const auto plan = masked_plan(odd_shape, random);
    plan->rows_reversed = errors == ErrorModel::hybrid;
    for (const SigmaClip clip : {SigmaClip{}, {0, 1}, {2, 20}, {3, 0}}) {
      Integration& integration =
          plan->integrations.emplace_back(corrected_rings(odd_shape, 60, clip.iterations == 1, random));
      integration.errors = errors;
      integration.statistic = clip;
    }
    EXPECT_TRUE(reduces(plan, frames)) << "error model " << static_cast<int>(errors);
  }
}

TEST_P(EngineTest, TakesQuantilesWithAndWithoutTies) {
  const Frames frames = filter_frames(odd_shape, DataType::int32, random);
  const auto some_negative = make_matrix(
      odd_shape, 20, [&](std::size_t pixel) { return PixelWeights{{pixel % 20, random.between(-0.2, 1)}}; });
  for (const Quantiles quantiles : {Quantiles{}, {0.25, 0.75}, {0, 1}, {0, 0}, {1, 1}, {0.9, 0.9001}}) {
    const auto plan = masked_plan(odd_shape, random);
    plan->rows_reversed = quantiles.low == 0.25;
    plan->integrations = {corrected_rings(odd_shape, 40, true, random),
                          {.matrix = ring_matrix(odd_shape, 300, false), .errors = ErrorModel::counting, .sums = true},
                          {.matrix = ring_matrix(odd_shape, 3), .errors = ErrorModel::poisson, .sums = true},
                          {.matrix = some_negative, .sums = true}};
    for (Integration& integration : plan->integrations) integration.statistic = quantiles;
    EXPECT_TRUE(reduces(plan, frames)) << "quantiles " << quantiles.low << " and " << quantiles.high;
  }
}

TEST_P(EngineTest, FiltersAHugeBin) {
  const Shape shape{300, 301};
  const auto plan = masked_plan(shape, random);
  const auto matrix = make_matrix(shape, 1, [](std::size_t /*pixel*/) { return PixelWeights{{0, 1}}; });
  const auto normalization = random_image(shape, 0.9, 1.1, random);
  for (const Statistic& statistic : {Statistic{Quantiles{}}, Statistic{SigmaClip{}}}) {
    plan->integrations.push_back(
        {.matrix = matrix, .normalization = normalization, .statistic = statistic, .sums = true});
  }
  EXPECT_TRUE(reduces(plan, Frames{{shape}}.add(Content::noise, random)));
}

TEST_P(EngineTest, FiltersTakeOutASpot) {
  const Shape shape{1, 101};
  const auto plan = std::make_shared<Plan>(Plan{.shape = shape, .mask = Mask(shape)});
  const auto matrix = make_matrix(shape, 1, [](std::size_t /*pixel*/) { return PixelWeights{{0, 1}}; });
  plan->integrations = {{.matrix = matrix, .errors = ErrorModel::hybrid, .statistic = SigmaClip{}},
                        {.matrix = matrix, .statistic = Quantiles{}}};
  Frames frames{{shape}};
  frames.add([](std::size_t pixel) { return pixel == 100 ? 60000.0 : 99.0 + 2 * static_cast<double>(pixel % 2); });
  const BatchResult result = worker->reduce(plan, frames.batch(), Memory::host);
  EXPECT_EQ(result.integrations[0].intensity.as<float>()[0], 100);
  EXPECT_EQ(result.integrations[0].sigma.as<float>()[0], 1);
  EXPECT_EQ(result.integrations[1].intensity.as<float>()[0], 101);
}

}  // namespace
}  // namespace ringstream::testing
