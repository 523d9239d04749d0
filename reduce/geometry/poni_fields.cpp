#include "reduce/geometry/poni_fields.hpp"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>
#include <set>

#include "core/errors.hpp"
#include "core/text_file.hpp"
#include "protocol/json_text.hpp"

namespace ringstream {
namespace {

constexpr std::size_t most_poni_bytes = std::size_t{1} << 20U;
constexpr std::size_t deepest_poni_json = 16;
/// With the keys around it, which each field within repeats.
constexpr std::size_t longest_poni_key = 256;

std::string lower_case_key(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

std::string_view without_blanks(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

/// Also undoes what pasting from a document, or joining two files, leaves in the text.
std::string plain_poni_text(std::string_view bytes) {
  if (bytes.starts_with("\x89HDF") || bytes.starts_with("\uFFFDHDF")) {
    throw InputError("this is an HDF5 file: expected a PONI file or its JSON form");
  }
  if (bytes.size() > most_poni_bytes) {
    throw InputError("it has {} bytes: expected a PONI file or its JSON form, of at most 1 MiB", bytes.size());
  }
  std::string text = normalised_text(bytes);
  for (const auto& [odd, plain] :
       {std::pair<std::string_view, char>{"\uFEFF", ' '}, {"\u00A0", ' '}, {"\u2212", '-'}}) {
    std::string replaced;
    std::size_t from = 0;
    for (std::size_t at = 0; (at = text.find(odd, from)) != std::string::npos; from = at + odd.size()) {
      replaced.append(text, from, at - from) += plain;
    }
    text = replaced.append(text, from);
  }
  return text;
}

nlohmann::json parse_poni_object(std::string_view text, std::string_view label) {
  if (json_is_deeper_than(deepest_poni_json, text))
    throw InputError("{} is nested too deeply for a calibration", label);
  try {
    nlohmann::json object = nlohmann::json::parse(text);
    if (!object.is_object()) throw InputError("{} is '{:.60}': expected a JSON object", label, text);
    return object;
  } catch (const nlohmann::json::exception& error) {
    const std::string_view what = error.what();
    throw InputError("{} is not valid JSON: {:.200}", label, what.substr(what.find(' ') + 1));
  }
}

void store_poni_field(PoniFields& fields, const std::string& key, PoniField field) {
  if (lower_case_key(field.value) == "none" || field.value == "null") {
    fields.erase(key);
  } else {
    fields[key] = std::move(field);
  }
}

void flatten_poni_object(const nlohmann::json& object, const std::string& prefix, const std::string& label,
                         PoniFields& fields) {
  for (const auto& [name, value] : object.items()) {
    const std::string key = prefix + lower_case_key(name);
    if (key.size() > longest_poni_key) {
      throw InputError("the key '{:.60}' is too long for a calibration: expected at most {} bytes", key,
                       longest_poni_key);
    }
    if (value.is_object()) {
      store_poni_field(fields, key, {.label = label + name, .value = "{}"});
      flatten_poni_object(value, key + ".", label + name + " ", fields);
    } else {
      store_poni_field(fields, key,
                       {.label = label + name, .value = value.is_string() ? value.get<std::string>() : value.dump()});
    }
  }
}

/// Reads lines of "Key: value". pyFAI fills in what a file lacks, so that one which is cut short passes for another
/// calibration; here it must not.
class PoniLines {
 public:
  explicit PoniLines(PoniFields& fields) : fields_(fields) {}

  void read(std::string_view text) {
    while (!text.empty()) {
      const std::size_t end = std::min(text.find('\n'), text.size());
      ++number_;
      if (end == text.size()) check_is_whole(text);
      read_line(without_blanks(text.substr(0, end)));
      text.remove_prefix(std::min(end + 1, text.size()));
    }
    check_last_calibration();
  }

 private:
  static constexpr std::string_view first_comment = "# Nota: C-Order";

  void read_line(std::string_view line) {
    if (line.starts_with(first_comment)) begin_calibration();
    const std::size_t colon = line.find(':');
    if (line.starts_with('#') || colon == std::string_view::npos) return;
    const std::string_view name = without_blanks(line.substr(0, colon));
    const std::string key = lower_case_key(name);
    if ((key == "poni_version" || key == "detector" || key == "pixelsize1") && in_this_.contains(key)) {
      begin_calibration();
    }
    in_this_.insert(key);
    std::string_view value = without_blanks(line.substr(colon + 1));
    if (key != "detector_config") value = without_blanks(value.substr(0, value.find(" #")));
    store_poni_field(fields_, key, {.label = fmt::format("line {}: {}", number_, name), .value = std::string(value)});
  }

  /// pyFAI appends each new calibration to the file.
  void begin_calibration() {
    in_earlier_.insert(in_this_.begin(), in_this_.end());
    in_this_.clear();
    begun_at_ = number_;
  }

  void check_last_calibration() const {
    for (const char* key : {"distance", "poni1", "poni2", "rot1", "rot2", "rot3", "wavelength"}) {
      if (!in_earlier_.contains(key) || in_this_.contains(key)) continue;
      throw InputError(
          "the last calibration in it, from line {}, has no {}, so the file seems cut short: expected it whole, or "
          "removed",
          begun_at_, key);
    }
  }

  /// For a last line without a line end, which editors leave as well as a failed copy does.
  void check_is_whole(std::string_view text) const {
    const std::string_view line = without_blanks(text);
    // A blank after a value shows that it is whole, as a line end does.
    if (text.ends_with('\x1a') || (text.ends_with(' ') && !line.starts_with('#'))) return;
    if (line.empty() || (line.starts_with('#') && !first_comment.starts_with(line))) return;
    const std::string_view value = without_blanks(line.substr(line.find(':') + 1));
    // Any other number could have gone on, but no exponent here has three digits.
    const std::size_t exponent = value.find_last_of("eE");
    const bool has_whole_exponent = exponent != std::string_view::npos && exponent + 4 == value.size() &&
                                    (value[exponent + 1] == '-' || value[exponent + 1] == '+');
    const std::string word = lower_case_key(value);
    if (has_whole_exponent || word == "true" || word == "false" || word == "none" || value.ends_with('}') ||
        line.find(" #") != std::string_view::npos) {
      return;
    }
    throw InputError("it ends within line {}, '{:.60}', so it may be cut short: expected a line end, if that is whole",
                     number_, line);
  }

  PoniFields& fields_;
  std::size_t number_ = 0;
  std::size_t begun_at_ = 0;
  std::set<std::string> in_this_;
  std::set<std::string> in_earlier_;
};

}  // namespace

nlohmann::json read_poni_object(std::string_view bytes) {
  const std::string text = plain_poni_text(bytes);
  return without_blanks(text).starts_with('{') ? parse_poni_object(text, "the file") : nlohmann::json::object();
}

PoniFields read_poni_fields(std::string_view bytes) {
  const std::string text = plain_poni_text(bytes);
  PoniFields fields;
  if (without_blanks(text).starts_with('{')) {
    const nlohmann::json object = parse_poni_object(text, "the file");
    // pyFAI's integration settings hold the calibration under this key.
    const auto nested = object.find("poni");
    flatten_poni_object(nested != object.end() && nested->is_object() ? *nested : object, "", "", fields);
  } else {
    PoniLines(fields).read(text);
  }
  if (const auto config = fields.find("detector_config"); config != fields.end()) {
    const PoniField field = config->second;
    flatten_poni_object(parse_poni_object(field.value, field.label), "detector_config.", field.label + " ", fields);
  }
  return fields;
}

}  // namespace ringstream
