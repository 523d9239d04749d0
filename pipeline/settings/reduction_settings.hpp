#pragma once

#include <memory>

#include "products/products.hpp"
#include "settings/table.hpp"

namespace ringstream {

/// Checks the settings of `reduction_keys()` and loads the files that they name. Throws `InputError`.
std::shared_ptr<const ReductionRequest> read_reduction_request(const SettingsTable& given,
                                                               const ReductionInputs& inputs = {});

}  // namespace ringstream
