#include <gmock/gmock.h>

#include <cmath>
#include <functional>

#include "core/errors.hpp"
#include "reduce/geometry/binning.hpp"

namespace ringstream {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using Kind = BinningRequest::Kind;

std::string refusal(const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

std::string shape_refusal(std::string_view model, std::size_t rows, std::size_t columns) {
  return refusal([&] { check_frame_shape(find_detector(model), {.rows = rows, .columns = columns}); });
}

std::string binning_refusal(const BinningRequest& request) {
  return refusal([&] { check_binning(request); });
}

Geometry plain_geometry() {
  return {.detector = {.pixel_height = 1e-4, .pixel_width = 1e-4}, .distance = 0.1, .poni1 = 1e-3, .poni2 = 2e-3};
}

TEST(FrameShape, MismatchGivesBothShapesAndTheLikelyCause) {
  EXPECT_EQ(shape_refusal("Eiger2 4M", 2162, 2068), "accepted");
  EXPECT_THAT(shape_refusal("Eiger4M", 2162, 2068), AllOf(HasSubstr("2162 rows x 2068"), HasSubstr("2167 rows x 2070"),
                                                          HasSubstr("Eiger2_4M; Eiger and Eiger2 differ")));
  EXPECT_THAT(shape_refusal("Eiger2_4M", 2167, 2070), HasSubstr("Eiger4M; Eiger and Eiger2 differ"));
  EXPECT_THAT(shape_refusal("Pilatus1M", 981, 1043), HasSubstr("transposed"));
  EXPECT_THAT(shape_refusal("Eiger2_16M", 2162, 2068), AllOf(HasSubstr("Eiger2_4M"), HasSubstr("region")));
  EXPECT_THAT(shape_refusal("Eiger2_4M", 256, 2068), HasSubstr("region"));
  EXPECT_THAT(shape_refusal("Eiger2_4M", 1081, 1034), HasSubstr("binned 2 x 2"));
  EXPECT_THAT(shape_refusal("Perkin", 4096, 4096), HasSubstr("more binning"));
  EXPECT_THAT(shape_refusal("Pilatus100k", 1000, 1000), HasSubstr("another detector"));
}

TEST(HeaderGeometry, WhatIsUnsetAsksForAPoniFile) {
  const SeriesHeader usable{
      .wavelength = 0, .distance = 0.1, .beam_column = 5, .beam_row = 0, .pixel_width = 1e-4, .pixel_height = 1e-4};
  const Shape frame{.rows = 10, .columns = 12};
  EXPECT_EQ(geometry_from_header(usable, frame).wavelength, std::nullopt);
  for (const auto field : {&SeriesHeader::distance, &SeriesHeader::beam_column, &SeriesHeader::pixel_width}) {
    for (const std::optional<double> value : {std::optional<double>{}, {0.0}, {std::nan("")}}) {
      SeriesHeader header = usable;
      header.*field = value;
      EXPECT_THAT(refusal([&] { geometry_from_header(header, frame); }), HasSubstr("--poni"));
    }
  }
}

TEST(Binning, WrongRequestsAreExplained) {
  const AxisRequest q{.unit = "q_A^-1", .bins = 10};
  EXPECT_EQ(binning_refusal({.radial = q}), "accepted");
  EXPECT_THAT(binning_refusal({.radial = {.unit = "q", .bins = 10}}), HasSubstr("expected one of q_nm^-1"));
  EXPECT_THAT(binning_refusal({.radial = {.unit = "chi_deg", .bins = 10}}), HasSubstr("not a radial unit"));
  EXPECT_THAT(binning_refusal({.radial = {.unit = "r_mm"}}), HasSubstr("0 radial bins"));
  EXPECT_THAT(binning_refusal({.radial = {.unit = "r_mm", .bins = 5, .range = Range{2, 2}}}), HasSubstr("empty"));
  EXPECT_THAT(binning_refusal({.radial = {.unit = "r_mm", .bins = 5, .range = Range{0, 2}, .logarithmic = true}}),
              HasSubstr("above 0"));
  EXPECT_THAT(binning_refusal({.radial = {.unit = "r_mm", .edges = {1, 3, 2}}}), HasSubstr("3 is followed by 2"));
  EXPECT_THAT(binning_refusal({.radial = q, .azimuthal = {.unit = "chi_deg", .range = Range{0, 400}}}),
              HasSubstr("at most a turn"));
  EXPECT_THAT(binning_refusal({.kind = Kind::cake, .radial = q, .azimuthal = {.unit = "chi_deg", .bins = max_bins}}),
              HasSubstr("too many"));
  EXPECT_THAT(binning_refusal({.radial = q, .first_slice_centre = 0}), HasSubstr("only a cake"));
  EXPECT_THAT(binning_refusal({.radial = q, .grazing = {.sample_orientation = 9}}), HasSubstr("1 to 8"));
}

TEST(Binning, OnlyUnitsThatNeedTheWavelengthAskForIt) {
  ThreadPool pool(1);
  const Mask clear({.rows = 20, .columns = 30});
  const Geometry plain = plain_geometry();
  PixelMap map(plain, clear.shape, false, pool);
  EXPECT_EQ(map.bin({.radial = {.unit = "2th_deg", .bins = 7}}, clear).matrix->bins, 7);
  EXPECT_THAT(refusal([&] { map.bin({.radial = {.unit = "d_A", .bins = 7}}, clear); }), HasSubstr("wavelength"));
  EXPECT_THAT(refusal([&] { map.bin({.radial = {.unit = "r_m", .bins = 7}}, Mask(clear.shape, 1)); }),
              HasSubstr("all are masked"));
}

TEST(Binning, AMatrixThatIsTooLargeIsRefused) {
  ThreadPool pool(2);
  const Mask clear({.rows = 200, .columns = 200});
  const Geometry plain = plain_geometry();
  PixelMap map(plain, clear.shape, false, pool);
  EXPECT_THAT(refusal([&] { map.bin({.radial = {.unit = "r_m", .bins = max_bins}}, clear); }),
              HasSubstr("weights allowed"));
}

}  // namespace
}  // namespace ringstream
