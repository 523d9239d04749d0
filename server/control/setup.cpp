#include "server/control/setup.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/version.hpp"
#include "offline/file_settings.hpp"
#include "products/background/background.hpp"
#include "products/merged_recipe.hpp"
#include "products/operator_queue.hpp"
#include "products/product.hpp"
#include "products/settings/files.hpp"
#include "server/service.hpp"
#include "sources/files/value_settings.hpp"
#include "storage/hdf5/input_file.hpp"

namespace ringstream::control {
namespace {

/// Another machine may lack the card, and the changes in a state folder would win over the file.
constexpr std::string_view keys_left_out_of_setup[] = {"device", "threads", "require_device", "state_folder",
                                                       "reset_changes"};

/// TOML spells text, numbers and switches as JSON does, but for two cases.
std::string toml_scalar(const Json& value) {
  if (value.is_number_float()) {
    const std::string text = fmt::to_string(value.get<double>());
    return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
  }
  std::string text = json_text(value);
  for (std::size_t at = 0; (at = text.find('\x7f', at)) != std::string::npos;) text.replace(at, 1, "\\u007f");
  return text;
}

std::string toml_key(const std::string& key) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-';
  };
  return !key.empty() && std::ranges::all_of(key, is_plain) ? key : toml_scalar(key);
}

std::string toml_value(const Json& value) {
  if (!value.is_structured()) return toml_scalar(value);
  std::vector<std::string> items;
  for (const auto& [key, item] : value.items()) {
    if (!item.is_null()) items.push_back((value.is_object() ? toml_key(key) + " = " : "") + toml_value(item));
  }
  const std::string inner = fmt::to_string(fmt::join(items, ", "));
  return value.is_object() ? "{ " + inner + " }" : "[" + inner + "]";
}

/// `mark` begins each line.
void append_toml_table(std::string& text, const Json& table, const std::string& path, std::string_view mark) {
  if (!path.empty() && (table.empty() || !std::ranges::all_of(table, &Json::is_object))) {
    text += fmt::format("\n{}[{}]\n", mark, path);
  }
  for (const auto& [key, value] : table.items()) {
    if (!value.is_object() && !value.is_null())
      text += fmt::format("{}{} = {}\n", mark, toml_key(key), toml_value(value));
  }
  for (const auto& [key, value] : table.items()) {
    if (value.is_object()) append_toml_table(text, value, (path.empty() ? "" : path + ".") + toml_key(key), mark);
  }
}

std::string toml_comment(std::string_view sentence) {
  constexpr std::size_t width = 110;
  std::string text;
  while (!sentence.empty()) {
    const std::size_t blank = sentence.size() > width ? sentence.rfind(' ', width) : std::string_view::npos;
    text += fmt::format("{} {}\n", text.empty() ? "# -" : "#  ", sentence.substr(0, blank));
    sentence.remove_prefix(blank == std::string_view::npos ? sentence.size() : blank + 1);
  }
  return text;
}

/// Moves the reductions that read one of `gone`, which gets their names. Returns whether there was any.
bool move_readers_of(std::set<std::string>& gone, Json& from, Json& to) {
  if (!from.contains("reductions")) return false;
  for (const auto& [name, table] : from["reductions"].items()) {
    if (!gone.contains(input_of_table(table))) continue;
    to["reductions"][name] = table;
    from["reductions"].erase(*gone.insert(name).first);
    return true;
  }
  return false;
}

bool subtracts_last_series(const Json& table) {
  const Json background = table.value("background", Json());
  if (background.size() == 1 && background.front() == last_series_word) return true;
  return std::ranges::any_of(table,
                             [](const Json& inner) { return inner.is_object() && subtracts_last_series(inner); });
}

}  // namespace

Setup::Setup(const LayeredSettings& layers, const SettingsTable& at_start, const std::filesystem::path& uploads,
             std::span<const std::shared_ptr<ValueJoiner>> joiners)
    : settings_(layers.in_force()), revision_(layers.revision) {
  for (const std::string_view key : keys_left_out_of_setup) {
    if (settings_.contains(key)) left_out_[key] = settings_[key];
    settings_.erase(key);
  }
  leave_out_operators(layers);
  gather_files(layers, uploads);
  settle_paths(settings_, at_start);
  for (std::size_t index = 0; index < joiners.size(); ++index) {
    const ReductionRequest& request = *layers.current.own[index].request;
    const bool is_lone = request.detector.empty();
    Json& table = is_lone ? settings_ : settings_["detectors"][request.detector];
    const SettingsTable given = settings_of_detector(at_start, request.detector);
    if (!is_lone) settle_paths(table, given);
    carry_values(table, given, request, *joiners[index]);
    if (!request.geometry && needs_geometry(request)) {
      note(fmt::format("{} has no calibration, so the geometry is that of each input's header.",
                       is_lone ? "The set-up" : "Detector " + request.detector));
    }
  }
  if (subtracts_last_series(settings_)) {
    note(
        "The background is the series before, which is not saved. Give reduce that series as its first input, or "
        "name its file with --background.");
  }
  if (layers.held) note("The change that is held for the next series is not included.");
}

void Setup::note(std::string sentence) {
  // A file's name must not end the comment that it stands in.
  sentence = Json::parse(json_text(sentence)).get<std::string>();
  std::ranges::replace_if(sentence, [](unsigned char letter) { return std::iscntrl(letter) != 0; }, ' ');
  if (std::ranges::count(notes, sentence) == 0) notes.push_back(std::move(sentence));
}

void Setup::leave_out_operators(const LayeredSettings& layers) {
  std::set<std::string> gone;
  for (const auto& queue : layers.operators) {
    gone.insert(queue->spec.name);
    note(fmt::format("The Python operator {} is not saved, and the reductions that read it are left out.{}",
                     queue->spec.name,
                     queue->spec.integrate ? " It corrects the frames, so ALL results differ without it." : ""));
  }
  for (bool moved = !gone.empty(); moved;) {
    moved = move_readers_of(gone, settings_, left_out_);
    if (!settings_.contains("detectors")) continue;
    for (const auto& [name, table] : settings_["detectors"].items()) {
      moved = move_readers_of(gone, table, left_out_["detectors"][name]) || moved;
    }
  }
}

void Setup::gather_files(const LayeredSettings& layers, const std::filesystem::path& uploads) {
  std::set<std::string> elsewhere;
  settings_ = visit_input_files(settings_, [&](const std::string& /*field*/, const std::string& location) {
    const std::string named = hdf5::Location(location).file;
    const std::filesystem::path file = std::filesystem::path(named).lexically_normal();
    std::error_code error;
    // Reading needs no token, so nothing is handed out but what was uploaded.
    if (file.parent_path() != uploads || !is_regular_file(symlink_status(file, error))) {
      elsewhere.insert(named);
      return location;
    }
    return files.emplace("files/" + file.filename().string(), file).first->first + location.substr(named.size());
  });
  for (const StagedRequest& own : layers.current.own) {
    for (std::string& file : ringstream::files::files_of_calibration(*own.request)) elsewhere.insert(std::move(file));
  }
  if (elsewhere.empty()) return;
  note(
      fmt::format("These files of the service's machine are named but not included; on another machine, copy them "
                  "and correct their paths: {}",
                  fmt::join(elsewhere, ", ")));
  for (const std::string& file : elsewhere) {
    std::error_code error;
    if (std::filesystem::last_write_time(file, error) <= layers.current.read_at) continue;
    note(fmt::format("{} has changed since the service read it, so the results may differ.", file));
  }
}

void Setup::settle_paths(Json& table, const SettingsTable& given) {
  for (const SettingKey& key : service_keys()) {
    if (key.is_live() || !key.names_files() || !table.contains(key.name)) continue;
    for (Json& path : table[key.name]) {
      if (path.is_string() && !path.get<std::string>().empty()) path = absolute_location(path);
    }
  }
  constexpr std::string_view scheme = "folder:";
  if (const std::string source = given.text("source").value_or("");
      table.contains("source") && source.starts_with(scheme)) {
    const auto base = given.file() && !given.from_flag("source") ? given.file()->parent_path() : "";
    table["source"] = fmt::format("{}{}", scheme, absolute_location(base / "." / source.substr(scheme.size())));
  }
  if (!table.contains("value")) return;
  table["value"] = Json::array();
  for (const auto& [name, where] : read_value_places(given)) {
    table["value"].push_back(fmt::format("{}={}", name, where));
    if (const std::string log = ValuePlace(where).file; !log.empty()) {
      note(fmt::format("The log of {} is named but not included: {}", name, log));
    }
  }
}

void Setup::carry_values(Json& table, const SettingsTable& given, const ReductionRequest& request,
                         const ValueJoiner& joiner) {
  std::map<std::string, std::string> places = read_value_places(given);
  const std::map<std::string, std::string> at_start = places;
  const std::vector<std::string> needed = needed_values(request);
  ValueUnits units = joiner.units();
  for (const auto& [name, number] : joiner.standing()) {
    const auto place = places.find(name);
    if (place != places.end() && ValuePlace(place->second).constant.value_or(number) == number) continue;
    const std::string constant = fmt::format("{}{}{}", number, units[name].empty() ? "" : " ", units[name]);
    const bool can_be_written = name.find('=') == std::string::npos && ValuePlace(constant).constant;
    // One that no reduction reads would only put today's number on other frames.
    if (!can_be_written || (place == places.end() && std::ranges::count(needed, name) == 0)) {
      note(fmt::format("The standing value {} = {} is not included.", name, constant));
      continue;
    }
    places[name] = constant;
    note(
        fmt::format("The standing value {} = {} has become a constant, which holds for all frames, also those of a "
                    "raw background. Change it for frames that had another.",
                    name, constant));
  }
  for (const std::string& name : needed) {
    if (places.contains(name)) continue;
    note(
        fmt::format("The beamline value {0} is not saved. Unless the frames' files have it, give reduce --value "
                    "{0}=FILE::DATASET.",
                    name));
  }
  if (places == at_start) return;
  table["value"] = Json::array();
  for (const auto& [name, where] : places) table["value"].push_back(fmt::format("{}={}", name, where));
}

std::string Setup::toml() const {
  std::string text = fmt::format(
      "# The set-up of a Ringstream {} service at {}, revision {}.\n"
      "#\n"
      "#   ringstream reduce {} --config setup.toml -o result.h5\n"
      "#   ringstream serve --config setup.toml\n"
      "#\n"
      "# reduce takes the detector's own mask and header from the frames' files.\n",
      version(), utc_now(), revision_, settings_.contains("detectors") ? "DETECTOR=FILE..." : "FILE...");
  if (!files.empty()) text += "# Keep the folder files beside this file.\n";
  for (const std::string& sentence : notes) text += toml_comment(sentence);
  text += '\n';
  append_toml_table(text, settings_, "", "");
  if (left_out_.empty()) return text;
  text += "\n# The service also had these. Keys that stand in no table belong above the first one.\n";
  append_toml_table(text, left_out_, "", "# ");
  return text;
}

}  // namespace ringstream::control
