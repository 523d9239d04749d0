// Sizes beyond the parsers' limits are refused by name, not by what fails once the memory is taken.

#include <gmock/gmock.h>

#include "protocol/json_text.hpp"
#include "reduce/geometry/geometry.hpp"
#include "storage/images/image_file.hpp"
#include "tests/fuzz/cases.hpp"

namespace ringstream::fuzz {
namespace {

auto refusal_with(const char* words) { return ::testing::ThrowsMessage<InputError>(::testing::HasSubstr(words)); }

TEST(Limits, OfImages) {
  const auto reading = [](const char* name) { return [name] { read_image(cases_folder() / name); }; };
  EXPECT_THAT(reading("npy/header_of_4_gib"), refusal_with("header claims 4294967295 bytes"));
  EXPECT_THAT(reading("tiff/plain_image_of_1_gib"), refusal_with("for an image of 1073741824"));
  EXPECT_THAT(reading("tiff/tile_of_1_gib"), refusal_with("far larger than its 2 rows"));
}

TEST(Limits, OfCalibrations) {
  const auto parsing = [](const std::string& text) { return [text] { parse_poni(text, "a.poni"); }; };
  EXPECT_THAT(parsing(std::string((1U << 20U) + 1, '#')), refusal_with("at most 1 MiB"));
  EXPECT_THAT(parsing(kept_cases("poni").at("long_key")), refusal_with("at most 256 bytes"));
}

TEST(Limits, NestingCountsOnlyWhatIsOpenOutsideStrings) {
  constexpr std::string_view two_deep = R"([{"a": "[[\"{{"}, [], {}])";
  EXPECT_TRUE(json_is_deeper_than(1, two_deep));
  EXPECT_FALSE(json_is_deeper_than(2, two_deep));
}

}  // namespace
}  // namespace ringstream::fuzz
