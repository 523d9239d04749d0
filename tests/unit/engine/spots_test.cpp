#include "reduce/engine/spots.hpp"

#include <algorithm>
#include <cmath>

#include "core/errors.hpp"
#include "tests/unit/engine/engine_fixture.hpp"

namespace ringstream::testing {
namespace {

using PixelPlace = std::pair<int, int>;

/// The manual's rules, pixel by pixel.
class PlainSpots {
 public:
  PlainSpots(const Plan& plan, const SpotSearch& search, std::vector<double> counts, bool floats)
      : search_(search),
        rows_(static_cast<int>(plan.shape.rows)),
        columns_(static_cast<int>(plan.shape.columns)),
        counts_(std::move(counts)),
        unclaimed_(counts_.size()) {
    const double step = floats ? std::ldexp(1.0, std::ilogb(search.gain) - 6) : 1;
    for (std::size_t pixel = 0; pixel < counts_.size(); ++pixel) {
      counts_[pixel] =
          plan.mask.values[pixel] != 0 ? NAN : std::clamp(std::rint(counts_[pixel] / step), -0x1p38, 0x1p38) * step;
    }
    for (int pixel = 0; pixel < rows_ * columns_; ++pixel)
      unclaimed_[pixel] = is_strong(pixel / columns_, pixel % columns_);
    for (int pixel = 0; pixel < rows_ * columns_; ++pixel) {
      if (unclaimed_[pixel]) judge(claim_from({pixel / columns_, pixel % columns_}));
    }
  }

  std::vector<Spot> found;

 private:
  [[nodiscard]] double at(int row, int column) const {
    return row < 0 || row >= rows_ || column < 0 || column >= columns_ ? NAN : counts_[row * columns_ + column];
  }

  [[nodiscard]] bool is_strong(int row, int column) const {
    const double margin = search_.gain * search_.threshold * search_.threshold / 4;
    const int reach = static_cast<int>(search_.box / 2);
    double pixels = 0;
    double sum = 0;
    for (int down = row - reach; down <= row + reach; ++down) {
      for (int across = column - reach; across <= column + reach; ++across) {
        if (std::isnan(at(down, across))) continue;
        ++pixels;
        sum += at(down, across);
      }
    }
    const double beyond = pixels * at(row, column) - sum - pixels * margin;
    return beyond > 0 && beyond * beyond > 4 * margin * pixels * sum;
  }

  std::vector<PixelPlace> claim_from(PixelPlace first) {
    std::vector members{first};
    unclaimed_[first.first * columns_ + first.second] = false;
    for (std::size_t next = 0; next < members.size(); ++next) {
      for (int side = 0; side < 9; ++side) {
        const int row = members[next].first + side / 3 - 1;
        const int column = members[next].second + side % 3 - 1;
        if (std::isnan(at(row, column)) || !unclaimed_[row * columns_ + column]) continue;
        unclaimed_[row * columns_ + column] = false;
        members.emplace_back(row, column);
      }
    }
    return members;
  }

  void judge(const std::vector<PixelPlace>& members) {
    const int top = members.front().first;
    const int bottom = std::ranges::max(members).first;
    const int left = std::ranges::min(members, {}, &PixelPlace::second).second;
    const int right = std::ranges::max(members, {}, &PixelPlace::second).second;
    if (members.size() < search_.min_pixels || std::max(bottom - top, right - left) >= largest_spot) return;
    double places = 0;
    double rim = 0;
    double sum = 0;
    double brightest = -HUGE_VAL;
    std::uint16_t missing = 0;
    for (int row = top - 3; row <= bottom + 3; ++row) {
      for (int column = left - 3; column <= right + 3; ++column) {
        const bool of_rim = std::max({top - row, row - bottom, left - column, column - right}) > 1;
        const bool valid = !std::isnan(at(row, column));
        places += of_rim ? 1 : 0;
        if (!of_rim && !valid) ++missing;
        if (!of_rim || !valid) continue;
        ++rim;
        sum += at(row, column);
        brightest = std::max(brightest, at(row, column));
      }
    }
    // With 64 bits, these sums are exact.
    long double total = 0;
    long double down = 0;
    long double across = 0;
    double peak = 0;
    for (const auto& [row, column] : members) {
      const long double weight = std::max(rim * at(row, column) - sum, 0.0);
      peak = std::max(peak, static_cast<double>(weight));
      total += weight;
      down += weight * (row - top);
      across += weight * (column - left);
    }
    if (2 * rim < places || peak <= search_.contrast * (rim * brightest - sum + rim * search_.gain)) return;
    const auto weight = static_cast<double>(total);
    found.push_back({static_cast<float>(top + static_cast<double>(down) / weight),
                     static_cast<float>(left + static_cast<double>(across) / weight), static_cast<float>(weight / rim),
                     static_cast<std::uint16_t>(members.size()), missing});
  }

  SpotSearch search_;
  int rows_;
  int columns_;
  std::vector<double> counts_;
  std::vector<bool> unclaimed_;
};

/// Adds the spots that there should be to `total`.
AssertionResult finds_spots(Worker& worker, const std::shared_ptr<const Plan>& plan, const Frames& frames,
                            std::size_t& total) {
  const BatchResult result = worker.reduce(plan, frames.batch(), Memory::host);
  if (AssertionResult faults = has_right_faults(result.faults, frames); !faults) return faults;
  for (std::size_t index = 0; index < plan->spot_searches.size(); ++index) {
    for (std::size_t frame = 0; frame < frames.chunks.size(); ++frame) {
      const FrameSpots* spots = result.spots.at(index).at(frame).get();
      if ((spots == nullptr) != (frames.faults[frame] != ChunkFault::none)) {
        return AssertionFailure() << place_of(frames, frame) << " has spots or a fault, but not just one";
      }
      if (spots == nullptr) continue;
      const PlainSpots plain(*plan, *plan->spot_searches[index], frames.counts(frame),
                             frames.format.type == DataType::float32);
      total += plain.found.size();
      if (spots->count == plain.found.size() && spots->listed == plain.found) continue;
      return AssertionFailure() << place_of(frames, frame) << ", search " << index << ": " << spots->count
                                << " spots differ from the " << plain.found.size() << " expected";
    }
  }
  return AssertionSuccess();
}

/// Random walks of all lengths over noise, which also run into the edges. Some pixels are flagged.
void add_spotty_frame(Frames& frames, double height, double floor, Random& random) {
  const auto [rows, columns] = frames.format.shape;
  std::vector<double> counts(rows * columns);
  for (double& count : counts) count = random.chance(0.003) ? NAN : floor + random.between(0, 4);
  for (std::size_t walk = 0; walk <= counts.size() / 400; ++walk) {
    std::size_t row = random.below(rows);
    std::size_t column = random.below(columns);
    for (std::size_t steps = 1 + random.below(walk % 8 == 0 ? 300 : 12); steps > 0 && row < rows && column < columns;
         --steps) {
      counts[row * columns + column] = floor + height * random.between(0.3, 1);
      row += random.below(3) - 1;
      column += random.below(3) - 1;
    }
  }
  const bool floats = frames.format.type == DataType::float32;
  frames.add([&](std::size_t pixel) { return floats ? counts[pixel] : std::floor(counts[pixel]); });
}

std::shared_ptr<Plan> with_spot_searches(std::shared_ptr<Plan> plan, std::initializer_list<SpotSearch> searches) {
  for (const SpotSearch& search : searches) plan->spot_searches.push_back(std::make_shared<const SpotSearch>(search));
  return plan;
}

std::shared_ptr<Plan> unmasked_spot_plan(Shape shape, const SpotSearch& search) {
  return with_spot_searches(std::make_shared<Plan>(Plan{.shape = shape, .mask = Mask(shape)}), {search});
}

/// Takes nearly all that is connected.
constexpr SpotSearch lenient_search{.threshold = 1, .contrast = 0, .box = 3, .min_pixels = 1};

TEST_P(EngineTest, FindsSpotsInEveryPixelTypeBriefly) {
  const auto plan = with_spot_searches(linear_plan(brief_shape, random), {SpotSearch{}, lenient_search});
  for (const DataType type : pixel_types) {
    Frames frames{{brief_shape, type}};
    add_spotty_frame(frames, type == DataType::uint32 ? 4e9 : 200, 1, random);
    frames.add(Content::incompressible, random).add_chunk({}).add(Content::flagged, random);
    std::size_t total = 0;
    EXPECT_TRUE(finds_spots(*worker, plan, frames, total));
    EXPECT_GT(total, 10);
    EXPECT_TRUE(reduces(plan, frames));
  }
}

TEST_P(EngineTest, FindsSpotsInEveryCodecAndAcrossTiles) {
  const std::array<Shape, codecs.size()> shapes{{{20, 1100}, {140, 257}, {1, 70}, {70, 3}, {65, 32}}};
  std::size_t total = 0;
  for (std::size_t index = 0; index < codecs.size(); ++index) {
    const SpotSearch search{.contrast = 0.5, .box = index == 1 ? 7U : largest_spot_box};
    Frames frames{{shapes[index], DataType::uint16, codecs[index]}, 950};
    add_spotty_frame(frames, 1000, 0, random);
    EXPECT_TRUE(finds_spots(*worker, with_spot_searches(masked_plan(shapes[index], random), {search}), frames, total));
  }
  EXPECT_GT(total, 50);
}

TEST_P(EngineTest, FindsSpotsBelowZeroAndWithAGain) {
  for (const auto& [type, gain] :
       {std::pair{DataType::int16, 2.0}, {DataType::int32, 3.0}, {DataType::float32, 0.75}}) {
    Frames frames{{brief_shape, type}};
    frames.meaning.negatives = Negatives::data;
    frames.is_flag = [](double value) { return !std::isfinite(value) || value <= INT16_MIN; };
    add_spotty_frame(frames, 300, -20, random);
    std::size_t total = 0;
    EXPECT_TRUE(finds_spots(*worker, unmasked_spot_plan(brief_shape, {.gain = gain}), frames, total));
    EXPECT_GT(total, 3);
  }
}

/// Both limits lie between two floats, and round to the one that they rule out.
TEST_P(EngineTest, FindsSpotsOnlyInValidFloats) {
  const Shape shape{20, 84};
  constexpr double underload = 0.7;
  constexpr std::uint32_t saturation = (1U << 25U) - 1;
  Frames frames{.format = {shape, DataType::float32},
                .saturation = saturation,
                .meaning = {.underload = underload, .marker_bits = 16},
                .is_flag = [](double value) {
                  return std::isnan(value) || value < underload || value > saturation || value == 65534;
                }};
  const std::array<double, 7> heights{saturation - 1.0, saturation + 1.0, 65534, 65533, 500, 500, 500};
  const std::array<double, 7> beside{1, 1, 1, 1, 0.7F, std::nextafter(0.7F, 1.0F), NAN};
  frames.add([&](std::size_t pixel) {
    const std::size_t spot = pixel % shape.columns / 12;
    if (pixel / shape.columns != 9) return 1.0;
    return pixel % 12 == 6 ? heights.at(spot) : pixel % 12 == 7 ? beside.at(spot) : 1;
  });
  std::size_t total = 0;
  EXPECT_TRUE(finds_spots(*worker, unmasked_spot_plan(shape, {.min_pixels = 1}), frames, total));
  EXPECT_EQ(total, 5);
}

TEST_P(EngineTest, TakesSpotsUpToTheLargestSize) {
  const Shape shape{50, 90};
  for (const int size : {largest_spot, largest_spot + 1, 40}) {
    Frames frames{{shape}};
    const auto add = [&](auto is_lit) {
      frames.add([&](std::size_t pixel) {
        const int down = static_cast<int>(pixel / shape.columns) - 5;
        const int across = static_cast<int>(pixel % shape.columns) - 20;
        return down >= 0 && down < size && across >= 0 && across < size && is_lit(down, across) ? 100.0 : 0.0;
      });
    };
    add([](int down, int /*across*/) { return down == 0; });
    add([](int /*down*/, int across) { return across == 0; });
    add([&](int down, int across) { return down + across == size - 1; });
    // A comb, whose teeth are seeds of one spot.
    add([&](int down, int across) { return down == size - 1 || across % 7 == 3; });
    std::size_t total = 0;
    EXPECT_TRUE(finds_spots(*worker, unmasked_spot_plan(shape, {}), frames, total));
    EXPECT_EQ(total, size == largest_spot ? 4 : 0);
  }
}

TEST_P(EngineTest, ListsTheMostIntenseSpotsAndCountsAll) {
  const Shape shape{20, 60};
  const std::array<double, 5> heights{50, 90, 50, 70, 50};
  Frames frames{{shape}};
  frames.add([&](std::size_t pixel) { return pixel / 60 == 9 && pixel % 12 == 6 ? 1 + heights[pixel % 60 / 12] : 1; });
  frames.add([](std::size_t /*pixel*/) { return 65000.0; });
  const auto plan = unmasked_spot_plan(shape, {.min_pixels = 1, .max_spots = 3});
  const BatchResult result = worker->reduce(plan, frames.batch(), Memory::host);
  EXPECT_EQ(result.spots[0][0]->count, 5);
  EXPECT_EQ(result.spots[0][0]->listed, (std::vector<Spot>{{9, 6, 50, 1, 0}, {9, 18, 90, 1, 0}, {9, 42, 70, 1, 0}}));
  EXPECT_EQ(result.spots[0][1]->count, 0);
  EXPECT_THROW(engine->prepare(unmasked_spot_plan(shape, {.box = 33}), DataType::uint16), InputError);
}

TEST_P(EngineTest, FindsSpotsInABatchOfSeveralPasses) {
  const Shape shape{12, 14};
  Frames frames{{shape}};
  for (int frame = 0; frame < 1100; ++frame) add_spotty_frame(frames, 500, 0, random);
  std::size_t total = 0;
  EXPECT_TRUE(finds_spots(*worker, unmasked_spot_plan(shape, lenient_search), frames, total));
  EXPECT_GT(total, 500);
}

}  // namespace
}  // namespace ringstream::testing
