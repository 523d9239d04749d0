// The settings of a background, and whether its file was normalized as the sample is.

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "core/errors.hpp"
#include "core/text_file.hpp"
#include "products/settings/files.hpp"
#include "products/settings/values.hpp"
#include "products/steps/background.hpp"
#include "protocol/json_text.hpp"
#include "storage/text/curve.hpp"

namespace ringstream {
namespace {

/// By key, what decides the scale of a pattern, in words that are equal where the scale is.
using ScaleFacts = std::map<std::string, std::string>;

constexpr const char* unset_fact = "not set";

std::string number_as_fact(double value) { return fmt::format("{:.6g}", value); }

/// From a reduction's settings as they are recorded.
ScaleFacts facts_of_settings(const nlohmann::json& settings) {
  ScaleFacts facts;
  for (const char* key : {"solid_angle", "polarization", "polarization_offset", "normalization", "monitor",
                          "normalize_by", "flat", "dark"}) {
    const nlohmann::json given = settings.value(key, nlohmann::json());
    std::vector<std::string> words;
    // Iterating a single value yields that value.
    for (const nlohmann::json& item : given) {
      if (item.is_number()) words.push_back(number_as_fact(item.get<double>()));
      if (item.is_string()) words.push_back(item.get<std::string>());
      if (item == true) words.emplace_back("set");
    }
    std::ranges::sort(words);
    facts[key] = words.empty() ? unset_fact : fmt::to_string(fmt::join(words, " and "));
  }
  // A background has a flat and a dark of its own day.
  for (const char* key : {"flat", "dark"}) {
    if (facts[key] != unset_fact) facts[key] = "set";
  }
  return facts;
}

/// The rest of the first line that has `label`.
std::optional<std::string> header_note(std::string_view text, std::string_view label) {
  const std::size_t at = text.find(label);
  if (at == std::string_view::npos) return std::nullopt;
  text.remove_prefix(at + label.size());
  return std::string(text.substr(0, text.find('\n')));
}

/// pyFAI and Dioptas write these lines.
ScaleFacts facts_of_pyfai_header(std::string_view text, bool sample_has_monitor) {
  const auto is_unset = [](const std::string& note) { return note.starts_with("None") || note.starts_with("False"); };
  const auto number = [](const std::string& note) { return number_as_fact(std::strtod(note.c_str(), nullptr)); };
  const auto is_number = [](const std::string& note) { return note.find_first_of("-0123456789") == 0; };
  ScaleFacts facts;
  for (const auto& [key, label] : {std::pair{"flat", "Flat field applied: "}, {"dark", "Dark current applied: "}}) {
    if (const auto note = header_note(text, label)) facts[key] = is_unset(*note) ? unset_fact : "set";
  }
  if (const auto note = header_note(text, "Polarization factor: "); note && (is_unset(*note) || is_number(*note))) {
    facts["polarization"] = is_unset(*note) ? unset_fact : number(*note);
  }
  const std::optional<std::string> factor = header_note(text, "Normalization factor: ");
  if (!factor) return facts;
  // The factor holds that frame's monitor, if it had one.
  if (is_unset(*factor) || number(*factor) == "1") {
    facts.insert({{"normalization", "1"}, {"monitor", unset_fact}, {"normalize_by", unset_fact}});
  } else if (!sample_has_monitor) {
    facts["normalization"] = number(*factor);
  }
  return facts;
}

ScaleFacts facts_of_header(std::string_view text, bool sample_has_monitor) {
  constexpr std::size_t deepest_settings = 4;
  if (const auto note = header_note(text, "settings: "); note && !json_is_deeper_than(deepest_settings, *note)) {
    const nlohmann::json settings = nlohmann::json::parse(*note, nullptr, false);
    if (settings.contains("solid_angle")) return facts_of_settings(settings);
  }
  return facts_of_pyfai_header(text, sample_has_monitor);
}

void check_same_normalization(const Background& background, const ProductSettings& product, bool has_monitor) {
  nlohmann::json settings = nlohmann::json::parse(product.record.text());
  // An image that the caller holds in memory is not in the record.
  settings["flat"] = static_cast<bool>(product.needs.flat);
  settings["dark"] = static_cast<bool>(product.needs.dark);
  const ScaleFacts here = facts_of_settings(settings);
  std::vector<std::string> differences;
  for (const auto& [key, there] : facts_of_header(background.text, has_monitor)) {
    if (there != here.at(key))
      differences.push_back(fmt::format("{} is {} there and {} here", key, there, here.at(key)));
  }
  if (differences.empty()) return;
  throw InputError(
      "{} was normalized in another way, as its header says: {}; reduce both alike, or set trust_background if they "
      "are on one scale all the same",
      background.origin, fmt::join(differences, ", "));
}

}  // namespace

std::span<const SettingKey> background_keys() {
  using enum SettingKey::Kind;
  using enum SettingKey::Scope;
  // clang-format off
  static constexpr SettingKey keys[] = {
      {.name = "background", .kind = path, .value_name = "FILE",
       .help = "Text file of a pattern to subtract from patterns and cakes", .scope = inherited, .label = "Background",
       .manual = "A text file of position, intensity and optionally sigma"},
      {.name = "background_scale", .kind = number, .value_name = "X",
       .help = "Multiplies the background's intensity and sigma", .preset = "1", .bounds = {-1e30, 1e30},
       .scope = inherited},
      {.name = "background_unit", .kind = value, .value_name = "U", .help = "The background's radial unit",
       .if_unset = "as its file says", .scope = inherited, .label = "Background's unit", .about_files = true,
       .manual = "Its radial unit, if the file names none. It must not contradict the file"},
      {.name = "trust_background", .kind = boolean,
       .help = "Subtract it although its header tells of another normalization", .scope = inherited,
       .label = "Trust background", .about_files = true},
  };
  // clang-format on
  return keys;
}

std::optional<Background> read_background(const ProductSettings& settings, const FrameNormalization& by) {
  ReductionLayers& layers = settings.layers;
  SettingsRecord& record = settings.record;
  const SettingsTable& table = layers.find("background");
  if (!is_switched_on(table, "background")) return std::nullopt;
  // What the top level says of its own background does not hold for another.
  const bool is_another = &table != &layers.top() && is_switched_on(layers.top(), "background");
  const auto about_it = [&](std::string_view key) -> const SettingsTable& {
    return is_another ? layers.find_in_table(key) : layers.find(key);
  };

  Background background{.origin = *table.text("background"), .field = table.field("background")};
  background.scale = about_it("background_scale").get<double>(declared_key("background_scale"));
  const bool trusted = about_it("trust_background").get<bool>(declared_key("trust_background"));
  loading_for_key(table, "background", [&] {
    background.text = read_text_file(background.origin);
    background.curve = parse_curve(background.text, background.origin);
    if (!trusted) check_same_normalization(background, settings, by.any());
  });

  std::string& unit = background.curve.unit;
  if (const auto stated = read_radial_unit(about_it("background_unit"), "background_unit")) {
    if (!unit.empty() && unit != *stated) {
      about_it("background_unit")
          .refuse("background_unit", fmt::format("{}, as the header of {} says", unit, background.origin));
    }
    unit = *stated;
  }
  if (unit.empty() && background.origin.ends_with(".qye")) unit = "q_A^-1";

  record.set_text("background", absolute_location(background.origin));
  record.set_number("background_scale", background.scale);
  if (!unit.empty()) record.set_text("background_unit", unit);
  if (trusted) record.set_boolean("trust_background", true);
  settings.needs.background_text = background.text;
  return background;
}

}  // namespace ringstream
