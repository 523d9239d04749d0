#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "cli/command.hpp"
#include "client/control_client.hpp"
#include "client/token.hpp"
#include "core/descriptor.hpp"
#include "core/errors.hpp"
#include "core/log.hpp"
#include "products/settings/files.hpp"
#include "protocol/text.hpp"
#include "settings/merge_patch.hpp"
#include "settings/values.hpp"

namespace ringstream::cli {
namespace {

using control::Json;
using CtlWords = std::span<const std::string>;

/// Puts a value at a path such as "reductions.saxs.bins".
void put_at_dotted_path(Json& patch, std::string_view path, Json value) {
  const std::size_t dot = path.find('.');
  Json& place = patch[std::string(path.substr(0, dot))];
  if (dot == std::string_view::npos) {
    place = std::move(value);
    return;
  }
  if (!place.is_object()) place = Json::object();
  put_at_dotted_path(place, path.substr(dot + 1), std::move(value));
}

/// A file here is what a person at a shell means by a relative path.
Json value_of_assignment(std::string_view path, const std::string& text) {
  Json parsed = Json::parse(text, nullptr, false);
  if (!parsed.is_discarded()) return parsed;
  std::string name(path.substr(path.rfind('.') + 1));
  std::ranges::replace(name, '-', '_');
  const bool names_file =
      std::ranges::any_of(joined_keys({reduction_keys(), reduction_table_keys()}),
                          [&](const SettingKey& key) { return key.name == name && key.names_files(); });
  std::error_code ignored;
  return names_file && std::filesystem::exists(text.substr(0, text.rfind("::")), ignored) ? absolute_location(text)
                                                                                          : text;
}

std::string patch_of_assignments(CtlWords words) {
  Json patch = Json::object();
  for (const std::string& word : words) {
    const std::size_t sign = word.find('=');
    if (sign == std::string::npos || sign == 0) throw InputError("'{}' is no KEY=VALUE, as bins=200", word);
    const std::string path = word.substr(0, sign);
    if (control::find_path(patch, path) != nullptr) {
      throw InputError(R"({} is given twice; write a list as KEY='["a", "b"]')", path);
    }
    put_at_dotted_path(patch, path, value_of_assignment(path, word.substr(sign + 1)));
  }
  return control::json_text(patch);
}

std::string patch_of_removals(CtlWords paths) {
  Json patch = Json::object();
  for (const std::string& path : paths) put_at_dotted_path(patch, path, nullptr);
  return control::json_text(patch);
}

/// Text goes without its quotes, unless it could steer a terminal.
std::string ctl_value_text(const Json& value) {
  const std::string text = control::json_text(value);
  return value.is_string() && text.find('\\') == std::string::npos ? value.get<std::string>() : text;
}

void print_ctl_leaves(const Json& document, const Json& notes) {
  const std::vector<std::string> paths = control::leaf_paths(document);
  std::size_t width = 0;
  for (const std::string& path : paths) width = std::max(width, path.size());
  for (const std::string& path : paths) {
    const std::string note = notes.contains(path) ? fmt::format("  ({})", ctl_value_text(notes[path])) : "";
    fmt::print("{:{}}  {}{}\n", ctl_value_text(path), width, ctl_value_text(*control::find_path(document, path)), note);
  }
}

void print_ctl_revision(const Json& state) {
  fmt::print("revision {}\n", ctl_value_text(state.at("revision")));
  if (!state.at("held").is_null()) fmt::print("held for the next series: {}\n", ctl_value_text(state["held"]));
}

void print_ctl_settings(const Json& state, CtlWords paths, bool as_json) {
  for (const std::string& path : paths) {
    const Json* const value = control::find_path(state.at("settings"), path);
    if (value == nullptr) throw InputError("{} is not set", path);
    fmt::print("{}\n", as_json ? control::json_text(*value) : ctl_value_text(*value));
  }
  if (!paths.empty()) return;
  if (as_json) {
    fmt::print("{}\n", control::json_text(state));
    return;
  }
  print_ctl_leaves(state.at("settings"), state.at("sources"));
  print_ctl_revision(state);
}

std::pair<std::string, std::string> ctl_assignment(const std::string& word, std::string_view example) {
  const std::size_t sign = word.find('=');
  if (sign == std::string::npos || sign == 0) throw InputError("'{}' is no KEY=VALUE, as {}", word, example);
  return {word.substr(0, sign), word.substr(sign + 1)};
}

/// A name stays text, whatever it looks like. An empty one brings back the value at start-up.
Json ctl_name(const std::string& text) { return text.empty() ? Json() : Json(text); }

std::string steer_ctl_file(const ControlClient& client, CtlWords words) {
  if (words.empty()) return client.saving();
  if (words.size() == 1 && words[0] == "close") return client.close_file();
  Json patch = Json::object();
  for (const std::string& word : words) {
    const auto [key, text] = ctl_assignment(word, "name=scan_17, folder=day1 or append=true; close stands alone");
    if (control::find_path(patch, key) != nullptr) throw InputError("{} is given twice", key);
    const Json parsed = Json::parse(text, nullptr, false);
    const bool is_name = key == "name" || key == "folder" || key == "sample" || parsed.is_discarded();
    put_at_dotted_path(patch, key, is_name ? ctl_name(text) : parsed);
  }
  return client.patch_saving(control::json_text(patch));
}

/// Answers with the values that stand afterwards.
std::string steer_ctl_values(const ControlClient& client, CtlWords words) {
  if (words.empty() || (words.size() == 1 && words[0] == "list")) return client.standing_values();
  const bool ends = words[0] == "end";
  if (ends || words[0] == "set") words = words.subspan(1);
  if (words.empty()) throw InputError("no value is named; expected values set NAME=NUMBER... or values end NAME...");
  const Json standing = ends ? Json::parse(client.standing_values()).at("values") : Json();
  Json message{{"values", Json::object()}};
  for (const std::string& word : words) {
    if (ends) {
      if (!standing.contains(word)) throw InputError("there is no standing value '{}'", word);
      message["values"][word] = nullptr;
      continue;
    }
    const auto [name, text] = ctl_assignment(word, "temperature=295.1");
    const std::size_t blank = text.find(' ');
    const std::size_t first = text.starts_with('+') ? 1 : 0;
    const auto number = text_as_number<double>(text.substr(first, blank - first));
    if (!number || !std::isfinite(*number)) {
      throw InputError("the value {} is '{}'; expected a number, perhaps followed by a blank and its unit", name, text);
    }
    if (message["values"].contains(name)) throw InputError("{} is given twice", name);
    message["values"][name] = *number;
    if (blank != std::string::npos) message["units"][name] = text.substr(blank + 1);
  }
  if (Json::parse(client.send_values(control::json_text(message))).value("discarded", 0) > 0) {
    throw Error("the service discarded a value, as it has too many; end some first");
  }
  return client.standing_values();
}

void run_ctl_on_measurement(const ControlClient& client, const std::string& action, CtlWords words, bool as_json) {
  std::string answer;
  if (action != "sample") {
    answer = action == "file" ? steer_ctl_file(client, words) : steer_ctl_values(client, words);
  } else if (words.size() > 1) {
    throw InputError("a sample has one name; put it in quotes if it has blanks");
  } else {
    answer =
        words.empty() ? client.saving() : client.patch_saving(control::json_text({{"sample", ctl_name(words[0])}}));
  }
  const Json state = Json::parse(answer);
  if (as_json) {
    fmt::print("{}\n", answer);
  } else if (action == "sample") {
    fmt::print("{}\n", state.at("sample").is_null() ? "" : ctl_value_text(state["sample"]));
  } else if (action == "file") {
    print_ctl_leaves(state, {});
  } else {
    const Json units = state.value("units", Json::object());
    for (const auto& [name, value] : state.at("values").items()) {
      const std::string unit = units.contains(name) ? ' ' + ctl_value_text(units[name]) : "";
      fmt::print("{} = {}{}\n", ctl_value_text(name), ctl_value_text(value), unit);
    }
  }
}

/// Prints the file's name, and what it does not repeat. No file is replaced.
void save_ctl_setup(const HttpClient& http, const std::string& token, CtlWords words) {
  const std::string ending = words.empty() ? "" : std::filesystem::path(words[0]).extension().string();
  if (words.size() > 1 || (!words.empty() && ending != ".toml" && ending != ".zip")) {
    throw InputError("expected setup, setup FILE.toml or setup FILE.zip");
  }
  const auto get = [&](const std::string& target) {
    HttpClient::Reply reply = http.send({.target = target, .timeout = std::chrono::minutes(2)});
    // Uploaded files need what a change needs.
    if (reply.status == 403) {
      reply = http.send({.method = "POST", .target = target, .token = token, .timeout = std::chrono::minutes(2)});
    }
    if (reply.status == 200) return std::move(reply.body);
    const Json answer = Json::parse(reply.body, nullptr, false);
    if (reply.status == 400 && answer.contains("error")) throw InputError("{}", ctl_value_text(answer["error"]));
    if (reply.status == 401 && token.empty()) {
      throw IoError("{} needs a token for its uploads; give it by --token-file or RINGSTREAM_TOKEN", http.address());
    }
    if (answer.contains("error")) throw IoError("{} refused: {}", http.address(), ctl_value_text(answer["error"]));
    throw IoError("{} answered with status {}", http.address(), reply.status);
  };
  const std::string setup = get(ending.empty() ? "/api/setup" : "/api/setup?format=" + ending.substr(1));
  const Json notes = Json::parse(get("/api/setup/notes")).at("notes");
  const std::string usual_name = setup.starts_with("PK") ? "setup.zip" : "setup.toml";
  const std::string name = words.empty() ? usual_name : words[0];
  const Descriptor file(::open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file.valid()) throw InputError("cannot make {}: {}", name, system_error_text(errno));
  if (!file.write_at(0, bytes_of(setup))) {
    const std::string cause = system_error_text(errno);
    ::unlink(name.c_str());
    throw IoError("cannot write {}: {}", name, cause);
  }
  for (const Json& note : notes) log::warning("{}", ctl_value_text(note));
  fmt::print("{}\n", name);
}

/// Returns the service's answer.
std::string make_ctl_change(const ControlClient& client, const std::string& action, CtlWords words, bool hold) {
  const auto when = hold || action == "hold" ? ControlClient::When::next_series : ControlClient::When::now;
  if ((action == "set" || action == "hold") && !words.empty()) return client.patch(patch_of_assignments(words), when);
  if (action == "unset" && !words.empty()) return client.patch(patch_of_removals(words), when);
  if (action == "upload" && words.size() == 2) return client.upload(words[0], words[1], when);
  if (hold) throw InputError("--hold goes with set KEY=VALUE..., unset KEY... or upload KEY FILE");
  if (action == "reset" && words.empty()) return client.reset("");
  if (action == "reset" && words.size() == 1 && !words[0].empty()) return client.reset(words[0]);
  if (action == "cancel" && words.empty()) return client.cancel_held();
  if (action == "reload" && words.empty()) return client.reload();
  throw InputError(
      "cannot do '{}' with {} arguments; expected status, get [KEY...], set KEY=VALUE..., hold KEY=VALUE..., "
      "unset KEY..., upload KEY FILE, reset [KEY], cancel, reload, setup [FILE], sample [NAME], "
      "file [KEY=VALUE...|close] or values [set NAME=NUMBER...|end NAME...]",
      action, words.size());
}

int run_ctl(const Invocation& invocation) {
  const SettingsTable& settings = invocation.settings;
  const std::string token = read_token(settings.text("token_file"));
  const ControlClient client(settings.get<std::string>("http"), token);
  const bool as_json = settings.get<bool>("json");
  const std::string action = invocation.operands.empty() ? "status" : invocation.operands.front();
  const CtlWords words = CtlWords(invocation.operands).subspan(invocation.operands.empty() ? 0 : 1);
  if (action == "get") {
    print_ctl_settings(Json::parse(client.state()), words, as_json);
    return exit_done;
  }
  const bool is_of_measurement = action == "sample" || action == "file" || action == "values";
  if (settings.get<bool>("hold") && (is_of_measurement || action == "setup")) {
    throw InputError("--hold does not go with {}", action);
  }
  if (action == "setup") {
    save_ctl_setup(HttpClient(settings.get<std::string>("http"), 8600), token, words);
    return exit_done;
  }
  if (is_of_measurement) {
    run_ctl_on_measurement(client, action, words, as_json);
    return exit_done;
  }
  const bool asks_status = action == "status" && words.empty();
  const std::string answer =
      asks_status ? client.status() : make_ctl_change(client, action, words, settings.get<bool>("hold"));
  if (as_json) {
    fmt::print("{}\n", answer);
  } else if (asks_status) {
    print_ctl_leaves(Json::parse(answer), {});
  } else {
    print_ctl_revision(Json::parse(answer));
  }
  return exit_done;
}

Command describe_ctl() {
  using enum SettingKey::Kind;
  // clang-format off
  static constexpr SettingKey own[] = {
      {.name = "http", .kind = value, .value_name = "HOST:PORT", .help = "The service's address",
       .preset = default_http_address},
      {.name = "token_file", .kind = path, .value_name = "FILE", .help = "Holds the token",
       .if_unset = "the variable RINGSTREAM_TOKEN"},
      {.name = "hold", .kind = boolean, .help = "Apply the change when the next series begins"},
      {.name = "json", .kind = boolean, .help = "Print the service's answer as JSON"},
  };
  // clang-format on
  return {.name = "ctl",
          .summary = "Ask a running service for its state, and change its settings",
          .examples =
              "  ringstream ctl status\n"
              "  ringstream ctl get                     every setting, and where it comes from\n"
              "  ringstream ctl set bins=2000 range=5:80 reductions.austenite.peak=29.5:31.5\n"
              "  ringstream ctl unset range reductions.austenite\n"
              "  ringstream ctl upload poni new.poni\n"
              "  ringstream ctl hold cake=500x36        from the next series on; cancel withdraws it\n"
              "  ringstream ctl reset bins              back to the flag or the file; all keys if none is named\n"
              "  ringstream ctl reload                  read the settings file and the files that it names again\n"
              "  ringstream ctl setup                   save the settings and uploads, for reduce --config\n"
              "  ringstream ctl sample lysozyme         the sample's name, from the next series on\n"
              "  ringstream ctl file folder=day1 name=scan_17 append=true\n"
              "  ringstream ctl file close\n"
              "  ringstream ctl values set thickness=0.1 'temperature=295 K'\n"
              "  ringstream ctl values end temperature",
          .keys = joined_keys({own}),
          .operand_name = "ACTION",
          .operand_help =
              "status, get, set, hold, unset, upload, reset, cancel, reload, setup, sample, file or values, and its "
              "arguments",
          .operand_words = "status get set hold unset upload reset cancel reload setup sample file values",
          .run = run_ctl};
}

const Registration ctl_registration(describe_ctl);

}  // namespace
}  // namespace ringstream::cli
