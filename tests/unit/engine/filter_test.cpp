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

/// Clipping by the scatter and by Poisson errors, azimuthal errors, the median and a range of quantiles.
void add_each_filter(Plan& plan, Integration integration) {
  integration.sums = true;
  const std::array<std::pair<Statistic, ErrorModel>, 5> kinds{{{SigmaClip{3, 5}, ErrorModel::azimuthal},
                                                               {SigmaClip{}, ErrorModel::poisson},
                                                               {Mean{}, ErrorModel::azimuthal},
                                                               {Quantiles{}, ErrorModel::poisson},
                                                               {Quantiles{0.2, 0.95}, ErrorModel::counting}}};
  for (const auto& kind : kinds) {
    std::tie(integration.statistic, integration.errors) = kind;
    plan.integrations.push_back(integration);
  }
}

TEST_P(EngineTest, FiltersNumbersOfAnySize) {
  for (const auto& [scale, factor] : {std::pair{1e-25, 1.0}, {5e35, 1e3}, {1.0, 1e-22}, {1.0, -1.0}}) {
    const auto plan = masked_plan(brief_shape, random);
    const Integration rings{.matrix = ring_matrix(brief_shape, 8),
                            .normalization = random_image(brief_shape, 0.9 * factor, 1.1 * factor, random),
                            .errors = ErrorModel::counting,
                            .sums = true};
    plan->integrations.push_back(rings);
    add_each_filter(*plan, rings);
    // Poisson errors mean nothing at these scales.
    plan->integrations.erase(plan->integrations.begin() + 2);
    plan->statistics_cut = 0;
    Frames frames{{brief_shape, DataType::float32}};
    frames.add(
        [&, unit = scale](std::size_t /*pixel*/) { return unit * random.between(1, random.chance(0.01) ? 90 : 9); });
    EXPECT_TRUE(reduces(plan, frames)) << "pixels of " << scale << ", normalized by " << factor;
  }
}

TEST_P(EngineTest, FiltersBinsThatASampleOfThemMisjudges) {
  const auto plan = masked_plan(odd_shape, random);
  // A few pixels hold most of the weight.
  add_each_filter(*plan, {.matrix = make_matrix(odd_shape, 2, [&](std::size_t pixel) {
                            return PixelWeights{{pixel % 2, random.chance(0.001) ? 1 : random.between(1e-4, 1e-3)}};
                          })});
  Frames frames{{odd_shape}};
  frames.add(Content::noise, random).add(Content::sparse, random).add(Content::zero, random);
  frames.add([&](std::size_t pixel) { return pixel % 997 < 2 ? random.between(5, 9) : NAN; });
  EXPECT_TRUE(reduces(plan, frames));
}

TEST_P(EngineTest, ClipsPixelsWithinAHairOfTheCut) {
  const Shape shape{1, 1001};
  const auto plan = std::make_shared<Plan>(Plan{.shape = shape, .mask = Mask(shape)});
  const auto matrix = make_matrix(shape, 1, [](std::size_t /*pixel*/) { return PixelWeights{{0, 1}}; });
  // The last pixel lies this many standard deviations from the mean.
  const double mean = (1000 * 100.0 + 110) / 1001;
  const double distance = (110 - mean) / std::sqrt((1000 * (100.0 * 100 + 1) + 110 * 110) / 1001 - mean * mean);
  for (const double hair : {-1e-10, 1e-10}) {
    plan->integrations.push_back({.matrix = matrix, .statistic = SigmaClip{distance * (1 + hair), 1}, .sums = true});
  }
  Frames frames{{shape}};
  frames.add([](std::size_t pixel) { return pixel == 1000 ? 110.0 : 99.0 + 2 * static_cast<double>(pixel % 2); });
  const BatchResult result = worker->reduce(plan, frames.batch(), Memory::host);
  EXPECT_EQ(result.integrations[0].normalization.as<double>()[0], 1000);
  EXPECT_EQ(result.integrations[1].normalization.as<double>()[0], 1001);
}

TEST_P(EngineTest, FindsNoScatterInEqualPixels) {
  const auto plan = masked_plan(brief_shape, random);
  plan->integrations = {
      {.matrix = ring_matrix(brief_shape, 5, false), .errors = ErrorModel::azimuthal, .statistic = SigmaClip{}}};
  Frames frames{{brief_shape}};
  const BatchResult result = worker->reduce(plan, frames.add([](std::size_t) { return 777; }).batch(), Memory::host);
  EXPECT_EQ(result.integrations[0].intensity.as<float>()[1], 777);
  EXPECT_EQ(result.integrations[0].sigma.as<float>()[1], 0);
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
