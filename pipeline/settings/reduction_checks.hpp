#pragma once

#include "reduce/recipe/request.hpp"

namespace ringstream {

/// Throws `InputError` if its parts contradict each other, so that this is found before the first frame.
void check_reduction_request(const ReductionRequest& request);

}  // namespace ringstream
