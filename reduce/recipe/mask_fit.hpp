#pragma once

// Whether a user's mask fits what is known of the detector: its gaps and bad pixels, here called `dead`.

#include "core/image.hpp"

namespace ringstream {

inline constexpr const char* advice_on_mask_flip =
    "say which way up it is: --flip masks if the masks were made on the frame upside down, --flip ud if the "
    "calibration was too, or --flip none";

Mask upside_down_if(bool flip, Mask mask);

/// Whether the mask, turned over, traces dead pixels that it misses as it is. Gaps that are the same either way up
/// tell nothing.
bool fits_only_upside_down(const Mask& mask, const Mask& dead);

/// Whether it hides the pixels around the dead ones and leaves those, as a mask does in which 1 means good.
bool fits_only_inverted(const Mask& mask, const Mask& dead);

}  // namespace ringstream
