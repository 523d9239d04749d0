#include "server/control/routes.hpp"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "core/version.hpp"
#include "products/products.hpp"
#include "server/service.hpp"
#include "settings/merge_patch.hpp"
#include "settings/schema.hpp"

namespace ringstream {
namespace {

constexpr std::size_t largest_upload = std::size_t{256} << 20U;

std::vector<std::string_view> uploadable_keys() {
  std::vector<std::string_view> names;
  for (const SettingKey& key : service_keys()) {
    if (key.is_live() && key.names_files()) names.push_back(key.name);
  }
  return names;
}

/// A misspelt `when` must not apply at once what was meant for the next series.
void refuse_other_parameters(const HttpRequest& request, const std::vector<std::string_view>& known) {
  for (const auto& [name, value] : request.parameters()) {
    if (std::ranges::find(known, name) != known.end()) continue;
    throw InputError("unknown parameter '{}'; expected {}", name,
                     known.empty() ? "none" : fmt::to_string(fmt::join(known, ", ")));
  }
}

Controller::When when_to_apply(const HttpRequest& request) {
  const std::string when = request.parameter("when").value_or("now");
  if (when != "now" && when != "next_series") throw InputError("when is '{}'; expected now or next_series", when);
  return when == "now" ? Controller::When::now : Controller::When::next_series;
}

std::string last_part_of_path(const HttpRequest& request) { return request.path.substr(request.path.rfind('/') + 1); }

/// Returns a refusal, or nothing if the change was made.
using ChangeHandler = std::optional<HttpResponse> (*)(Controller&, const HttpRequest&);

std::optional<HttpResponse> patch_settings(Controller& controller, const HttpRequest& request) {
  controller.patch(request.body, when_to_apply(request));
  return std::nullopt;
}

std::optional<HttpResponse> take_upload(Controller& controller, const HttpRequest& request) {
  const std::string key = request.path.substr(std::string_view("/api/uploads/").size());
  if (const auto known = uploadable_keys(); std::ranges::count(known, key) == 0) {
    return error_response(404, fmt::format("'{}' takes no upload; expected {}", key, fmt::join(known, ", ")));
  }
  controller.upload({.key = key,
                     .name = request.parameter("name").value_or(key),
                     .dataset = request.parameter("dataset").value_or(""),
                     .contents = request.body},
                    when_to_apply(request));
  return std::nullopt;
}

std::optional<HttpResponse> reset_one_change(Controller& controller, const HttpRequest& request) {
  const std::string path = last_part_of_path(request);
  if (!path.empty() && controller.reset(path)) return std::nullopt;
  return error_response(404, fmt::format("'{}' has not been changed", path));
}

std::optional<HttpResponse> reset_all_changes(Controller& controller, const HttpRequest& /*request*/) {
  controller.reset("");
  return std::nullopt;
}

std::optional<HttpResponse> cancel_held_change(Controller& controller, const HttpRequest& /*request*/) {
  controller.cancel_held();
  return std::nullopt;
}

std::optional<HttpResponse> reload_settings(Controller& controller, const HttpRequest& /*request*/) {
  controller.reload();
  return std::nullopt;
}

HttpResponse refusal_of_field(const InputError& error) {
  const auto* const blamed = dynamic_cast<const SettingError*>(&error);
  control::Json body{{"error", error.what()}, {"field", nullptr}};
  if (blamed != nullptr) body["field"] = blamed->field();
  return {.status = 400, .body = control::json_text(body)};
}

/// openapi.json describes the routes. All that it says of settings is filled in from their declarations.
std::string api_description() {
  control::Json document = control::Json::parse(
#include "openapi.inc"
  );
  control::Json& schemas = document["components"]["schemas"];
  control::Json& top = schemas["Settings"]["properties"] = schema_properties(service_keys());
  top["reductions"]["additionalProperties"]["$ref"] = "#/components/schemas/Reduction";
  schemas["Reduction"]["properties"] = schema_properties(reduction_table_keys());
  for (const SettingGroup& kind : reduction_groups()) {
    if (kind.example.empty()) continue;
    schemas["Reduction"]["x-kinds"].push_back(
        {{"name", kind.name}, {"key", kind.example_key}, {"example", kind.example}});
  }
  schemas["FileSetting"]["enum"] = uploadable_keys();
  return control::json_text(document, 2);
}

}  // namespace

void add_control_routes(Controller& controller, std::string_view access, std::vector<HttpRoute>& routes) {
  const auto state = [&controller, access](const HttpRequest& request) -> HttpResponse {
    const bool held = request.method != "GET" && request.parameter("when") == "next_series";
    return {.status = held ? 202 : 200, .body = controller.state_json(access)};
  };
  const auto add = [&](const char* method, const char* path, ChangeHandler change,
                       const std::vector<std::string_view>& parameters) {
    routes.push_back({method, path, [=, &controller](const HttpRequest& request) {
                        try {
                          refuse_other_parameters(request, parameters);
                          const std::optional<HttpResponse> refusal = change(controller, request);
                          return refusal ? *refusal : state(request);
                        } catch (const InputError& error) {
                          return refusal_of_field(error);
                        }
                      }});
  };
  routes.push_back({"GET", "/api/config",
                    [&controller](const HttpRequest&) { return HttpResponse{.body = controller.settings_json()}; }});
  routes.push_back({"GET", "/api/config/state", state});
  add("PATCH", "/api/config", patch_settings, {"when"});
  add("DELETE", "/api/config/held", cancel_held_change, {});
  add("DELETE", "/api/config/changes", reset_all_changes, {});
  add("DELETE", "/api/config/changes/*", reset_one_change, {});
  add("POST", "/api/config/reload", reload_settings, {});
  add("PUT", "/api/uploads/*", take_upload, {"name", "dataset", "when"});
  routes.back().largest_body = largest_upload;
}

void add_description_routes(std::vector<HttpRoute>& routes) {
  routes.push_back(
      {"GET", "/api/openapi.json", [](const HttpRequest&) { return HttpResponse{.body = api_description()}; }});
  routes.push_back({"GET", "/api"});
  control::Json index{{"version", version()}};
  for (const HttpRoute& route : routes) index["routes"].push_back(fmt::format("{} {}", route.method, route.path));
  routes.back().handler = [body = control::json_text(index)](const HttpRequest&) { return HttpResponse{.body = body}; };
}

}  // namespace ringstream
