#pragma once

// Arrays with an entry for each spot, of which each frame has any number. Those of row i are from `offsets[i]` up to
// `offsets[i + 1]`, and the first offset is 0.

#include <algorithm>
#include <span>

#include "core/array.hpp"

namespace ringstream {

inline constexpr const char* spot_dimension = "spot";
inline constexpr const char* offsets_dimension = "frame_edge";

inline bool is_per_spot(const Array& array) {
  return array.dims.size() == 1 && array.shape.size() == 1 && array.dims.front() == spot_dimension;
}

inline bool is_spot_offsets(const Array& array) {
  return array.dims.size() == 1 && array.dims.front() == offsets_dimension && array.type == DataType::int64;
}

/// Whether it is neither by frame nor an axis.
inline bool is_of_spots(const Array& array) { return is_per_spot(array) || is_spot_offsets(array); }

/// Empty if there are none.
inline std::span<const std::int64_t> spot_offsets(std::span<const Array> arrays) {
  const auto found = std::ranges::find_if(arrays, is_spot_offsets);
  return found == arrays.end() ? std::span<const std::int64_t>() : found->data.as<const std::int64_t>();
}

inline Array offsets_array(std::span<const std::int64_t> offsets) {
  return {"offsets", DataType::int64, {offsets.size()}, {offsets_dimension}, "", Buffer::copy_of(offsets)};
}

/// The part of such an array that belongs to some rows. It never reaches beyond the array, whatever the offsets are.
inline Array spots_of_rows(Array array, std::span<const std::int64_t> offsets, std::size_t first, std::size_t count) {
  const auto place = [&](std::size_t row) {
    return row < offsets.size() ? std::min(static_cast<std::size_t>(offsets[row]), array.shape.front()) : 0;
  };
  const std::size_t begin = place(first);
  array.shape.front() = std::max(place(first + count), begin) - begin;
  array.data = array.data.slice(begin * size_of(array.type), array.shape.front() * size_of(array.type));
  return array;
}

}  // namespace ringstream
