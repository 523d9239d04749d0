#pragma once

#include <cstddef>

#include "protocol/published.hpp"
#include "reduce/engine/engine.hpp"

namespace ringstream {

/// The first dimension of the arrays by frame; 0 if there are none.
std::size_t row_count(const Patterns& patterns);
/// What one frame adds to the arrays by frame. Also right for a layout without rows.
std::size_t row_bytes(const Patterns& patterns);

/// Some consecutive frames of the whole, sharing its memory.
Patterns slice_rows(const Patterns& patterns, std::size_t first, std::size_t count);
BatchResult slice_rows(const BatchResult& result, std::size_t first, std::size_t count);

}  // namespace ringstream
