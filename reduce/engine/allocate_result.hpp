#pragma once

#include "reduce/engine/engine.hpp"

namespace ringstream {

/// The arrays that an integration asks for, uninitialised, from an engine's pool.
template <typename Pool>
IntegrationResult allocate_result(const Integration& integration, std::size_t frames, Pool& pool) {
  const auto array = [&](bool wanted, std::size_t element_bytes) {
    return wanted ? pool.allocate(frames * integration.matrix->bins * element_bytes) : Buffer();
  };
  const bool errors = integration.errors != ErrorModel::none;
  return {.intensity = array(true, sizeof(float)),
          .sigma = array(errors, sizeof(float)),
          .signal = array(integration.sums, sizeof(double)),
          .normalization = array(integration.sums, sizeof(double)),
          .variance = array(integration.sums && errors, sizeof(double)),
          .minimum = array(integration.extrema, sizeof(double)),
          .maximum = array(integration.extrema, sizeof(double))};
}

}  // namespace ringstream
