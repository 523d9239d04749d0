#include <algorithm>
#include <cmath>

#include "tests/unit/engine/engine_fixture.hpp"

namespace ringstream::testing {
namespace {

constexpr std::array linear_errors{ErrorModel::none, ErrorModel::counting, ErrorModel::poisson};

/// The matrix under each linear error model.
std::shared_ptr<Plan> plan_of(Shape shape, Integration integration) {
  auto plan = std::make_shared<Plan>(Plan{.shape = shape, .mask = Mask(shape), .statistics_cut = 0});
  integration.sums = true;
  for (const ErrorModel errors : linear_errors) {
    integration.errors = errors;
    plan->integrations.push_back(integration);
  }
  return plan;
}

TEST_P(EngineTest, GivesSumsWorkedOutOnPaper) {
  const Shape shape{1, 4};
  const auto matrix = make_matrix(shape, 2, [](std::size_t pixel) { return PixelWeights{{0, pixel == 0 ? 0.5 : 1}}; });
  const auto plan = plan_of(shape, {.matrix = matrix,
                                    .normalization = std::make_shared<Image<float>>(shape, 2.0F),
                                    .dark = std::make_shared<Image<float>>(shape, 1.0F),
                                    .extrema = true});
  Frames frames{{shape}};
  frames.add([](std::size_t pixel) { return std::array<double, 4>{8, 0, NAN, 13}[pixel]; });
  const BatchResult result = worker->reduce(plan, frames.batch(), Memory::host);
  const IntegrationResult& poisson = result.integrations[2];
  EXPECT_EQ(poisson.signal.as<double>()[0], 14.5);
  EXPECT_EQ(poisson.normalization.as<double>()[0], 5);
  EXPECT_EQ(poisson.variance.as<double>()[0], 16);
  EXPECT_EQ(result.integrations[1].variance.as<double>()[0], 15);
  EXPECT_EQ(poisson.intensity.as<float>()[0], 2.9F);
  EXPECT_EQ(poisson.sigma.as<float>()[0], 0.8F);
  EXPECT_EQ(poisson.minimum.as<double>()[0], 0);
  EXPECT_EQ(poisson.maximum.as<double>()[0], 13);
  EXPECT_TRUE(std::isnan(poisson.intensity.as<float>()[1]));
  EXPECT_TRUE(reduces(plan, frames));
}

TEST_P(EngineTest, SumsEveryContentAloneAndTogether) {
  const auto plan = linear_plan(odd_shape, random);
  for (const Content content : contents) {
    Frames frames{{odd_shape, random.chance(0.5) ? DataType::uint16 : DataType::uint32}};
    EXPECT_TRUE(reduces(plan, frames.add(content, random)));
    EXPECT_TRUE(reduces(plan, frames.add(content, random, 5)));
  }
}

TEST_P(EngineTest, GivesEachOptionAlone) {
  Frames frames{{brief_shape}};
  frames.add(Content::noise, random).add(Content::sparse, random);
  const auto matrix = ring_matrix(brief_shape, 30);
  const auto image = random_image(brief_shape, 0.5, 2, random);
  for (const ErrorModel errors : linear_errors) {
    for (const Integration& integration : {Integration{.matrix = matrix, .errors = errors},
                                           {.matrix = matrix, .normalization = image, .errors = errors},
                                           {.matrix = matrix, .dark = image, .errors = errors},
                                           {.matrix = matrix, .errors = errors, .sums = true},
                                           {.matrix = matrix, .errors = errors, .extrema = true}}) {
      const auto plan = masked_plan(brief_shape, random);
      plan->integrations = {integration};
      EXPECT_TRUE(reduces(plan, frames));
    }
  }
}

TEST_P(EngineTest, NeverReadsCorrectionsOfMaskedPixels) {
  const auto plan = mixed_plan(brief_shape, random);
  Image<float> image = *random_image(brief_shape, 1, 2, random);
  for (std::size_t pixel = 0; pixel < image.values.size(); ++pixel) {
    if (plan->mask.values[pixel] != 0) image.values[pixel] = pixel % 2 == 0 ? NAN : 0;
  }
  for (Integration& integration : plan->integrations) {
    integration.normalization = integration.dark = std::make_shared<Image<float>>(image);
  }
  EXPECT_TRUE(reduces(plan, Frames{{brief_shape}}.add(Content::noise, random).add(Content::flagged, random)));
}

TEST_P(EngineTest, LeavesOutCountsAboveSaturation) {
  const auto plan = linear_plan(brief_shape, random);
  for (const DataType type : pixel_types) {
    for (const std::uint32_t saturation : {0U, 20U, 255U, 65535U, 65536U, 100'000U, 0xffffffffU}) {
      Frames frames{.format = {brief_shape, type}, .saturation = saturation};
      frames.add([&](std::size_t pixel) { return std::max(0.0, saturation - 2.0 + static_cast<double>(pixel % 5)); });
      EXPECT_TRUE(reduces(plan, frames.add(Content::noise, random))) << "saturation " << saturation;
      EXPECT_TRUE(sparsifies(plan, frames, 10)) << "saturation " << saturation;
    }
  }
}

TEST_P(EngineTest, EmptiesFullyFlaggedBinsExactly) {
  const auto matrix = make_matrix(odd_shape, 12, [&](std::size_t pixel) {
    return PixelWeights{{pixel % 6, random.between(0, 1)}, {6 + pixel % 6, std::exp(random.between(-20, 0))}};
  });
  const auto plan = plan_of(odd_shape, {.matrix = matrix,
                                        .normalization = random_image(odd_shape, 0.3, 0.9, random),
                                        .dark = random_image(odd_shape, 1, 3, random),
                                        .extrema = true});
  for (const DataType type : pixel_types) {
    Frames frames{{odd_shape, type}};
    // Bins 1 and 7 keep a single pixel.
    frames.add([](std::size_t pixel) { return pixel % 6 < 2 && pixel != 9001 ? NAN : 7; });
    EXPECT_TRUE(reduces(plan, frames));
    const IntegrationResult result = worker->reduce(plan, frames.batch(), Memory::host).integrations[2];
    EXPECT_TRUE(result.normalization.as<double>()[6] == 0 && std::isnan(result.intensity.as<float>()[6]));
  }
}

TEST_P(EngineTest, SumsLargeCountsExactly) {
  const auto plan = linear_plan(brief_shape, random);
  constexpr std::array<double, 12> counts{0,      1,       65534,      65535,      65536,      65537,
                                          131072, 3 << 20, 17'526'453, 0x7fffffff, 0xffff0000, 0xfffffffd};
  for (const DataType type : {DataType::uint32, DataType::int32}) {
    Frames frames{{brief_shape, type}};
    frames.add([&](std::size_t /*pixel*/) { return 65536.0 * static_cast<double>(random.below(3)); });
    EXPECT_TRUE(reduces(plan, frames));
    frames.add([&](std::size_t /*pixel*/) { return counts[random.below(counts.size())]; });
    for (const double count : counts) frames.add([&](std::size_t pixel) { return pixel % 997 == 0 ? count : 0; });
    EXPECT_TRUE(reduces(plan, frames));
    EXPECT_TRUE(sparsifies(plan, frames, 65535.5));
  }
}

TEST_P(EngineTest, TakesTinyHugeNegativeAndRepeatedWeights) {
  const auto matrix = make_matrix(brief_shape, 9, [&](std::size_t pixel) -> PixelWeights {
    const double weight = random.between(0.1, 1);
    switch (pixel % 8) {  // clang-format off
      case 0: return {{0, weight * 1e-30}, {1, weight * 1e-42}};
      case 1: return {{2, weight * 3e38}};
      case 2: return {{3, -weight}};
      case 3: return {{4, random.chance(0.2) ? -weight : weight}};
      case 4: return {{5, weight}, {5, weight}, {5, 0.25}};
      case 5: return {{6, std::exp(random.between(-80, 80))}};
      case 6: return {{7, std::ldexp(1.0, static_cast<int>(random.below(25)) - 12)}};
      default: return {{8, 0}};
    }  // clang-format on
  });
  for (const double scale : {1e-12, -1.0, 1e9}) {
    const auto plan = plan_of(brief_shape, {.matrix = matrix,
                                            .normalization = random_image(brief_shape, scale, 2 * scale, random),
                                            .dark = random_image(brief_shape, -2, -1, random),
                                            .extrema = true});
    EXPECT_TRUE(reduces(plan, Frames{{brief_shape, DataType::uint32}}.add_mixed(7, random)))
        << "normalization " << scale;
  }
}

TEST_P(EngineTest, DoesNotOverflowInAHugeBin) {
  const Shape shape{513, 520};
  const auto matrix = make_matrix(shape, 1, [](std::size_t /*pixel*/) { return PixelWeights{{0, 1}}; });
  const auto nearly_two = std::make_shared<Image<float>>(shape, std::nextafter(2.0F, 0.0F));
  const auto plan = plan_of(shape, {.matrix = matrix, .normalization = nearly_two, .dark = nearly_two});
  plan->integrations.erase(plan->integrations.begin());
  for (const auto& [type, largest] : {std::pair{DataType::uint16, 65533.0}, {DataType::uint32, 4294967293.0}}) {
    Frames frames{{shape, type}};
    frames.add([count = largest](std::size_t /*pixel*/) { return count; });
    frames.add([](std::size_t pixel) { return pixel == 5 ? 65533 : NAN; });
    frames.add([](std::size_t /*pixel*/) { return 65533; });
    EXPECT_TRUE(reduces(plan, frames));
  }
}

TEST_P(EngineTest, TakesMoreBinsThanPixelsAndManyBinsAPixel) {
  const auto plan = masked_plan(brief_shape, random);
  const auto fan = make_matrix(brief_shape, 700, [&](std::size_t pixel) {
    PixelWeights weights(pixel % 1000 == 17 ? 700 : 0);
    for (std::size_t bin = 0; bin < weights.size(); ++bin) weights[bin] = {bin, random.between(0, 1)};
    return weights;
  });
  const auto nothing = make_matrix(brief_shape, 2, [](std::size_t /*pixel*/) { return PixelWeights{}; });
  plan->integrations = {{.matrix = scattered_matrix(brief_shape, 70'000, random), .errors = ErrorModel::poisson},
                        {.matrix = fan, .sums = true},
                        {.matrix = nothing, .sums = true, .extrema = true},
                        {.matrix = nothing, .statistic = Quantiles{}}};
  EXPECT_TRUE(reduces(plan, Frames{{brief_shape}}.add_mixed(7, random)));
}

TEST_P(EngineTest, CountsAndListsAboveAnyCut) {
  for (const DataType type : pixel_types) {
    Frames frames{{brief_shape, type}};
    frames.add_mixed(7, random);
    for (const double cut : std::array<double, 9>{-1, -0.5, 0, 0.5, 20, 65534.5, 65535, 2e9, INFINITY}) {
      const auto plan = masked_plan(brief_shape, random);
      plan->statistics_cut = cut;
      EXPECT_TRUE(reduces(plan, frames)) << "cut " << cut;
      EXPECT_TRUE(sparsifies(plan, frames, cut));
    }
  }
}

TEST_P(EngineTest, TakesAFullyMaskedFrame) {
  const auto plan = mixed_plan(brief_shape, random);
  plan->mask = Mask(brief_shape, 1);
  Frames frames{{brief_shape}};
  EXPECT_TRUE(reduces(plan, frames.add_mixed(2, random)));
  EXPECT_TRUE(sparsifies(plan, frames, -1));
}

TEST_P(EngineTest, TakesNegativeFloatsAsData) {
  const auto plan = mixed_plan(brief_shape, random);
  Frames frames{{brief_shape, DataType::float32, Codec::raw}};
  frames.add([&](std::size_t /*pixel*/) { return random.between(-3, 9); });
  frames.add([&](std::size_t /*pixel*/) { return random.between(-9, -3); });
  EXPECT_TRUE(reduces(plan, frames));
  EXPECT_TRUE(sparsifies(plan, frames, -4));
}

}  // namespace
}  // namespace ringstream::testing
