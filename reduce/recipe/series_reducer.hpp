#pragma once

#include <memory>
#include <span>

#include "reduce/recipe/output.hpp"

namespace ringstream {

/// `outputs` must outlive it.
std::unique_ptr<SeriesReducer> make_series_reducer(std::span<const Output> outputs);

/// The output's patterns for no frames.
Patterns layout_of(const Output& output);

}  // namespace ringstream
