#include "server/saving/saving.hpp"

#include <nlohmann/json.hpp>

#include "core/memory_limit.hpp"
#include "pipeline/saving/site.hpp"
#include "server/saving/saver.hpp"
#include "settings/values.hpp"

namespace ringstream {
namespace {

SaverOptions read_saver_options(const SettingsTable& settings) {
  constexpr double longest_wait = 60;
  SaverOptions options{.site = read_site(settings)};
  options.target.sample = settings.text("sample").value_or("");
  options.target.append = settings.boolean("save_append").value_or(false);
  if (std::optional<std::string> name = settings.text("save_name")) {
    try {
      options.target.name = NameTemplate(std::move(*name));
    } catch (const InputError& error) {
      throw InputError("save_name: {}", error.what());
    }
  }
  options.buffer_bytes = read_size(settings, "save_buffer_size", std::min(options.buffer_bytes, memory_limit() / 8));
  if (const std::optional<double> seconds = settings.number("save_wait")) {
    if (*seconds <= 0 || *seconds > longest_wait) settings.refuse("save_wait", "more than 0 and at most 60 seconds");
    options.wait = std::chrono::duration<double>(*seconds);
  }
  return options;
}

HttpResponse saving_state(const Saver& saver, const SaveReport& report, const std::string& root) {
  const auto or_null = [](const std::optional<std::string>& text) {
    return text ? nlohmann::json(*text) : nlohmann::json();
  };
  nlohmann::json state = save_target_json(saver.target());
  state["root"] = root;
  state["file"] = or_null(report.open_file());
  nlohmann::json& last = state["last"];
  if (const std::optional<SaveOutcome> outcome = report.last_outcome()) {
    last["run"] = outcome->run;
    last["file"] = or_null(outcome->file);
    last["error"] = or_null(outcome->error);
  }
  return {.body = state.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)};
}

}  // namespace

std::span<const SettingKey> saving_keys() {
  using Kind = SettingKey::Kind;
  static const std::vector<SettingKey> keys = [] {
    std::vector<SettingKey> all{
        {"save", Kind::path, "DIR", "Save each series as a NeXus file in this folder"},
        {"save_name", Kind::value, "TEMPLATE", "The files' name (default: series_{series:06}.h5)"},
        {"save_append", Kind::boolean, "", "Append series to one file, as for a step scan"},
        {"save_buffer_size", Kind::value, "SIZE",
         "Memory for results that wait for the disk (default: 1GiB, at most 1/8 of the memory)"},
        {"save_wait", Kind::value, "SECONDS", "How long series/end/ waits for the file (default: 2)"},
    };
    all.insert(all.end(), site_keys().begin(), site_keys().end());
    return all;
  }();
  return keys;
}

void add_saving(ServiceParts& parts) {
  const auto report = std::make_shared<SaveReport>(parts.metrics);
  SaverOptions options = read_saver_options(parts.settings);
  std::shared_ptr<Saver> saver;
  std::string root;
  if (const std::optional<std::string> path = parts.settings.text("save")) {
    const SaveFolder folder(*path);
    root = folder.path();
    saver = std::make_shared<Saver>(folder, std::move(options), report);
    parts.hooks.sinks.push_back(saver);
    parts.health_checks.emplace_back([saver] { return saver->hang(); });
    log::info("saving in {}", root);
  }

  const auto add_route = [&](const char* method, const char* path, void (*change)(Saver&, const std::string&)) {
    parts.routes.push_back({method, path, [=](const HttpRequest& request) -> HttpResponse {
                              if (!saver) return error_response(409, "serve was started without --save");
                              change(*saver, request.body);
                              return saving_state(*saver, *report, root);
                            }});
  };
  add_route("GET", "/api/save", [](Saver&, const std::string&) {});
  add_route("PATCH", "/api/save", [](Saver& files, const std::string& body) { files.patch_target(body); });
  add_route("POST", "/api/save/close", [](Saver& files, const std::string&) { files.close_file(); });
}

}  // namespace ringstream
