// Runs the fuzz targets without libFuzzer: on their seeds, on the kept cases, and on seeded changes to both.

#include <gtest/gtest.h>

#include <random>

#include "core/log.hpp"
#include "protocol/text.hpp"
#include "tests/fuzz/cases.hpp"
#include "tests/fuzz/target.hpp"

namespace ringstream::fuzz {
namespace {

class FuzzTarget : public ::testing::TestWithParam<std::string_view> {
 protected:
  FuzzTarget() { log::set_level(log::Level::error); }

  /// The copy has no spare capacity, so a sanitizer sees any read beyond it.
  [[nodiscard]] bool accepts(std::string_view input) const {
    return target.run(Buffer::copy_of(bytes_of(input)).bytes());
  }

  Target target = *std::ranges::find(all_targets(), GetParam(), &Target::name);
};

std::vector<std::string_view> target_names() {
  std::vector<std::string_view> names(all_targets().size());
  std::ranges::transform(all_targets(), names.begin(), &Target::name);
  return names;
}

INSTANTIATE_TEST_SUITE_P(Each, FuzzTarget, ::testing::ValuesIn(target_names()),
                         [](const auto& instance) { return std::string(instance.param); });

TEST_P(FuzzTarget, AcceptsItsSeeds) {
  const std::vector<std::string> seeds = target.seeds();
  ASSERT_FALSE(seeds.empty());
  for (std::size_t index = 0; index < seeds.size(); ++index) EXPECT_TRUE(accepts(seeds[index])) << "seed " << index;
}

TEST_P(FuzzTarget, JudgesEachKeptCaseAsItsNameSays) {
  for (const auto& [name, input] : kept_cases(target.name)) {
    SCOPED_TRACE(name);
    EXPECT_EQ(accepts(input), name.starts_with("sound_"));
  }
}

TEST_P(FuzzTarget, KeepsItsPromisesOnChangedSeeds) {
  const std::vector<std::string> seeds = target.seeds();
  std::mt19937 random(1);
  constexpr std::size_t rounds = 400;
  std::size_t accepted = 0;
  for (std::size_t round = 0; round < rounds; ++round) {
    SCOPED_TRACE(round);
    std::string input = seeds[round % seeds.size()];
    std::as_writable_bytes(std::span(input))[random() % input.size()] ^= std::byte{1} << random() % 8;
    const std::size_t place = random() % input.size();
    if (random() % 8 == 0) input.insert(place, input.substr(random() % input.size(), 8));
    if (random() % 8 == 0) input.resize(place);
    accepted += accepts(input);
  }
  EXPECT_GT(accepted, 0U);
  EXPECT_LT(accepted, rounds);
}

TEST(FuzzCases, EachBelongsToATarget) {
  const std::vector<std::string_view> names = target_names();
  for (const auto& folder : std::filesystem::directory_iterator(cases_folder())) {
    EXPECT_EQ(std::ranges::count(names, folder.path().filename().string()), 1) << folder;
  }
}

}  // namespace
}  // namespace ringstream::fuzz
