#include "reduce/engine/valid_values.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace ringstream {
namespace {

/// Below 2^n - 1 and 2^n - 2, which DECTRIS's detectors write for gaps and bad pixels.
double largest_count_of(std::size_t bits) { return std::ldexp(1.0, static_cast<int>(bits)) - 3; }

void add_float_markers(const PixelMeaning& meaning, ValidValues& valid) {
  const auto add = [&valid](double marker) { valid.markers.at(valid.marker_count++) = static_cast<float>(marker); };
  // What both markers of 32 bits round to.
  add(0x1p32);
  if (meaning.marker_bits && *meaning.marker_bits < 32) {
    add(largest_count_of(*meaning.marker_bits) + 1);
    add(largest_count_of(*meaning.marker_bits) + 2);
  }
  if (meaning.negative_markers && meaning.negatives != Negatives::data) {
    add(-1);
    add(-2);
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
