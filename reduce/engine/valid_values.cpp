#include "reduce/engine/valid_values.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace ringstream {
namespace {

/// Below 2^n - 1 and 2^n - 2, which DECTRIS's detectors write for gaps and bad pixels.
double largest_count_of(std::size_t bits) { return std::ldexp(1.0, static_cast<int>(bits)) - 3; }

void add_float_markers(const PixelMeaning& meaning, ValidValues& valid) {
  if (meaning.marker_bits && *meaning.marker_bits < 32) {
    valid.markers[0] = largest_count_of(*meaning.marker_bits) + 1;
    valid.markers[1] = largest_count_of(*meaning.marker_bits) + 2;
    valid.has_markers = true;
  }
  if (meaning.negative_markers && meaning.negatives != Negatives::data) {
    valid.markers[2] = -1;
    valid.markers[3] = -2;
    valid.has_markers = true;
  }
}

}  // namespace

ValidValues valid_values(const Batch& batch) {
  const PixelMeaning& meaning = batch.meaning;
  const DataType type = batch.format.type;
  const bool floats = type == DataType::float32;
  ValidValues valid{.type = type};
  if (floats) {
    valid.largest = std::numeric_limits<float>::max();
    add_float_markers(meaning, valid);
  } else {
    valid.largest = type == DataType::int32 ? INT32_MAX : largest_count_of(8 * size_of(type));
  }
  if (batch.saturation) valid.largest = std::min<double>(valid.largest, *batch.saturation);

  const bool signed_integers = floats ? meaning.were_integers : type == DataType::int32;
  const Negatives negatives =
      !signed_integers && meaning.negatives == Negatives::unknown ? Negatives::data : meaning.negatives;
  if (negatives == Negatives::data && floats) valid.smallest = std::numeric_limits<float>::lowest();
  if (negatives == Negatives::data && type == DataType::int32) valid.smallest = INT32_MIN + 1;
  if (meaning.underload) valid.smallest = std::max(valid.smallest, *meaning.underload);
  valid.refuses_negatives = negatives == Negatives::unknown;
  return valid;
}

}  // namespace ringstream
