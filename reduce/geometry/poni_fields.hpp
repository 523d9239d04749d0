#pragma once

#include <nlohmann/json_fwd.hpp>

#include <map>
#include <string>
#include <string_view>

namespace ringstream {

struct PoniField {
  /// For messages: the key as it was written, with its line.
  std::string label;
  std::string value;
};

/// By lower-case key. Nested JSON is flattened, as in "detector_config.sensor.material".
/// The last of several values counts, and "None" or null is no value.
using PoniFields = std::map<std::string, PoniField, std::less<>>;

/// From the bytes of a PONI file or its JSON form, as `normalised_text` reads them. Throws `InputError`.
PoniFields read_poni_fields(std::string_view bytes);

/// The whole of the JSON form, with whatever stands beside the calibration; empty for a PONI file.
nlohmann::json read_poni_object(std::string_view bytes);

}  // namespace ringstream
