#pragma once

#include <string>
#include <vector>

#include "core/buffer.hpp"
#include "core/data_type.hpp"

namespace ringstream {

/// A named array in C order, without padding.
struct Array {
  std::string name;
  DataType type = DataType::float64;
  std::vector<std::size_t> shape;
  /// The name of each dimension. An array whose first is "frame" has a row for each frame; the others are axes.
  std::vector<std::string> dims;
  std::string unit;
  Buffer data;

  [[nodiscard]] bool per_frame() const { return !dims.empty() && dims.front() == "frame"; }
};

}  // namespace ringstream
