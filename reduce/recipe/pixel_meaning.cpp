#include "reduce/recipe/pixel_meaning.hpp"

#include <algorithm>
#include <initializer_list>

#include "reduce/geometry/detector_models.hpp"
#include "reduce/recipe/request.hpp"

namespace ringstream {

PixelMeaning pixel_meaning(const ReductionRequest& request, const SeriesHeader& header) {
  const std::string names =
      fold_name(header.detector + '|' + (request.geometry ? request.geometry->detector.name : ""));
  const auto is_any_of = [&names](std::initializer_list<std::string_view> families) {
    return std::ranges::any_of(families, [&](std::string_view one) { return names.find(one) != std::string::npos; });
  };
  PixelMeaning meaning{.underload = header.underload, .negative_markers = is_any_of({"pilatus", "eiger", "dectris"})};

  // These send 16 bits or 32, and the markers of 32 are always known.
  if (is_any_of({"eiger", "pilatus4"})) meaning.marker_bits = 16;
  if (header.bit_depth && *header.bit_depth % 8 == 0 && *header.bit_depth > 0) meaning.marker_bits = header.bit_depth;

  // Their frames have had a pedestal or a dark frame taken off.
  const bool integrates = is_any_of({"jungfrau", "perkin", "pixium", "dexela", "varex", "rayonix", "adsc", "frelon",
                                     "fairchild", "titan", "apex", "mar345", "mar555"});
  if (integrates && !meaning.negative_markers) meaning.negatives = Negatives::data;
  if (header.underload) {
    // Some writers state as the underload the flag below the valid range, which for these detectors is -1.
    const bool holds_negatives = *header.underload < (meaning.negative_markers ? -2 : 0);
    meaning.negatives = holds_negatives ? Negatives::data : Negatives::flags;
  }

  if (request.negative_pixels == NegativePixels::flags) meaning.negatives = Negatives::flags;
  if (request.negative_pixels == NegativePixels::data && meaning.negatives != Negatives::data) {
    meaning.negatives = Negatives::data;
    meaning.underload.reset();
  }
  return meaning;
}

}  // namespace ringstream
