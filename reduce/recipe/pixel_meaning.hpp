#pragma once

#include "reduce/recipe/recipe.hpp"

namespace ringstream {

/// What the user says of a series' pixel values, or else its header, or else the model of its detector.
PixelMeaning pixel_meaning(const ReductionRequest& request, const SeriesHeader& header);

}  // namespace ringstream
