#include "pipeline/export/names.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>

#include "core/errors.hpp"
#include "pipeline/export/grids.hpp"
#include "storage/hdf5/input_file.hpp"
#include "storage/images/file_names.hpp"
#include "storage/images/header_fields.hpp"
#include "storage/text/pattern_text.hpp"

namespace ringstream {
namespace {

/// Leaves room in a name's 255 bytes for a suffix and the ending.
constexpr std::size_t longest_export_name = 240;

bool is_export_name_letter(unsigned char letter) {
  return letter >= 0x80 || std::isalnum(letter) != 0 || letter == '.' || letter == '_' || letter == '+' ||
         letter == '-';
}

/// Never within a UTF-8 character.
std::string cut_export_name(std::string name, std::size_t size) {
  while (size > 0 && size < name.size() && (static_cast<unsigned char>(name[size]) & 0xc0U) == 0x80) --size;
  name.resize(std::min(size, name.size()));
  return name;
}

/// "scan_7" for "raw/scan_7_master.h5::/entry/data", and "a" for "raw/a_*.cbf". BLISS's scans share a file, so they
/// keep their entry.
std::string short_input_name(const std::string& source) {
  const hdf5::Location place(source);
  std::string file = place.file;
  while (file.ends_with('/')) file.pop_back();
  std::string name = std::filesystem::path(file).stem();
  if (name.ends_with("_master")) name.resize(name.rfind('_'));
  name = name.substr(0, name.find_first_of("*?["));
  name.resize(name.find_last_not_of("_-") + 1);
  const bool is_scan = place.path.size() > 1 && std::isdigit(static_cast<unsigned char>(place.path[1])) != 0;
  return is_scan ? name + "_" + place.path.substr(1, place.path.find('/', 1) - 1) : name;
}

std::string scalar_name_field(const ExportedRow& row, std::string_view name) {
  const Array* array = find_array(row.patterns, name);
  if (array == nullptr || !array->per_frame() || array->shape.size() != 1) return "";
  const double value = number_at(*array, row.row);
  if (name == "frame") return fmt::format("{:0>6}", text_at(*array, row.row));
  return std::isfinite(value) ? fmt::format("{:g}", value) : "";
}

/// Nothing if there is no such field.
std::optional<std::string> export_field(std::string_view field, const ExportedRow& row) {
  constexpr std::string_view value_prefix = "value.";
  if (field == "stem") return row.stem;
  if (field == "reduction") return as_export_field(row.reduction, 160);
  if (field == "sample") return as_export_field(row.sample);
  if (field == "input") return as_export_field(short_input_name(row.source));
  if (field == "file") {
    std::filesystem::path file = row.file.empty() ? row.source : row.file;
    if (!is_image_name(file.string())) return as_export_field(short_input_name(file), 160);
    if (file.extension() == ".gz") file = file.stem();
    return as_export_field(file.stem().string(), 160);
  }
  if (field == "input_number") return row.input_number > 1 ? std::to_string(row.input_number) : "";
  if (field == "series") return std::to_string(row.series);
  if (field == "slice") return row.slice ? fmt::format("{:03}", *row.slice) : "";
  if (field == "azimuth") return row.azimuth ? fmt::format("{:g}deg", std::round(*row.azimuth * 100) / 100 + 0.0) : "";
  if (field == "temperature") return row.temperature ? row.temperature->text() : "";
  if (field == "frame" || field == "level") return scalar_name_field(row, field);
  if (!field.starts_with(value_prefix) || field == value_prefix) return std::nullopt;
  return scalar_name_field(row, fmt::format("value_{}", field.substr(value_prefix.size())));
}

std::string_view temperature_symbol(const std::string& unit) {
  const std::string folded = images::folded_key(unit);
  if (unit == "K" || folded == "kelvin") return "K";
  const bool is_celsius = unit == "C" || unit == "°C" || unit == "℃" || folded == "degc" || folded.ends_with("celsius");
  return is_celsius ? "C" : "";
}

/// The higher, the likelier it is the sample's temperature; 0 if it is none. "C" alone is also a charge.
int rank_as_temperature(const Array& array) {
  if (!array.name.starts_with("value_") || array.shape.size() != 1) return 0;
  const std::string_view name = std::string_view(array.name).substr(array.name.find('_') + 1);
  const std::string folded = images::folded_key(name);
  const bool has_unit = !temperature_symbol(array.unit).empty();
  if (!has_unit && !array.unit.empty() && folded != "temperature") return 0;
  if (folded == "sampletemperature" || folded == "sampletemp" || folded == "tsample") return 4;
  if (folded == "temperature") return 3;
  if (name == "T" || folded == "temp" || folded == "kelvin") return 2;
  const bool is_of_apparatus = std::ranges::any_of(std::array{"det", "sensor", "chip", "room", "hutch"},
                                                   [&](const char* word) { return folded.find(word) != folded.npos; });
  return has_unit && array.unit != "C" && !is_of_apparatus ? 1 : 0;
}

}  // namespace

std::string as_export_field(std::string_view given, std::size_t most_bytes) {
  std::string text = cut_export_name(as_one_line(given), most_bytes);
  std::ranges::replace_if(text, [](char letter) { return !is_export_name_letter(letter); }, '_');
  return text;
}

std::optional<Temperature> Temperature::of_row(const Patterns& patterns, std::size_t row) {
  const auto best = std::ranges::max_element(patterns.arrays, {}, rank_as_temperature);
  if (best == patterns.arrays.end() || rank_as_temperature(*best) == 0) return std::nullopt;
  Temperature found{.value = number_at(*best, row), .symbol = temperature_symbol(best->unit)};
  if (!std::isfinite(found.value)) return std::nullopt;
  constexpr double ice_point = 273.15;
  if (best->unit.empty() && best->name == "value_kelvin") found.symbol = "K";
  if (found.symbol == "C") found.kelvin = found.value + ice_point;
  if (found.symbol == "K" || (best->unit.empty() && best->name == "value_temperature")) found.kelvin = found.value;
  return found;
}

std::string Temperature::text() const {
  return symbol.empty() ? fmt::format("T{:.1f}", value) : fmt::format("{:.1f}{}", value, symbol);
}

ExportName::ExportName(const std::string& text)
    : is_standard_(text == "auto" || text == "plain"), adds_what_is_known_(text == "auto") {
  std::string_view rest = text;
  if (is_standard_) rest = "{stem}_{input_number}_{reduction}_{frame}_{slice}";
  if (rest.find('{') == std::string_view::npos) {
    throw InputError("the name '{}' has no field; expected auto, plain or a template such as {{sample}}_{{frame}}",
                     text);
  }
  const Patterns no_rows;
  while (!rest.empty()) {
    const std::size_t open = std::min(rest.find('{'), rest.size());
    Piece& piece = pieces_.emplace_back(Piece{.literal = std::string(rest.substr(0, open))});
    if (!std::ranges::all_of(piece.literal, is_export_name_letter)) {
      throw InputError("the name '{}' may have only letters, digits, . _ + - and fields", text);
    }
    if (open == rest.size()) break;
    const std::size_t close = rest.find('}', open);
    if (close == std::string_view::npos) throw InputError("the name '{}' has a {{ without a }}", text);
    piece.field = rest.substr(open + 1, close - open - 1);
    if (!export_field(piece.field, {.patterns = no_rows})) {
      throw InputError(
          "the name '{}' has the field '{}'; expected stem, reduction, frame, slice, azimuth, sample, input, "
          "input_number, file, series, temperature, level or value.NAME",
          text, piece.field);
    }
    rest.remove_prefix(close + 1);
  }
}

std::string ExportName::of(const ExportedRow& row) const {
  std::string name;
  const auto add = [&](std::string_view literal, std::string_view field) {
    const std::string value = export_field(field, row).value_or("");
    if (name.empty() && literal == "_") literal = "";
    if (!field.empty() && value.empty() && literal.ends_with('_')) literal.remove_suffix(1);
    name.append(literal).append(value);
  };
  for (const Piece& piece : pieces_) add(piece.literal, piece.field);
  if (adds_what_is_known_ && (!row.sample.empty() || row.temperature)) {
    add("_", "sample");
    if (row.several_inputs) add("_", "input");
    add("_", "azimuth");
    add("_", "temperature");
  }
  if (name.empty()) name = "unknown";
  // Neither a hidden file, nor one that a command takes for a flag.
  if (!is_standard_ && (name.front() == '.' || name.front() == '-')) name.insert(0, "_");
  return cut_export_name(std::move(name), longest_export_name);
}

}  // namespace ringstream
