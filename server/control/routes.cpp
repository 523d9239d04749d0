// The routes under /api/config and /api/uploads, and the description of the API.

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "calibration/settings.hpp"
#include "core/version.hpp"
#include "products/products.hpp"
#include "server/control/controller.hpp"
#include "settings/generators.hpp"

namespace ringstream::control {
namespace {

constexpr std::size_t largest_upload = std::size_t{256} << 20U;

std::vector<std::string_view> uploadable_keys(bool of_reduction) {
  std::vector<std::string_view> names;
  for (const SettingKey& key : of_reduction ? reduction_table_keys() : service_keys()) {
    if ((of_reduction || key.is_live()) && key.names_files()) names.push_back(key.name);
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

bool asks_to_hold(const HttpRequest& request) {
  const std::string when = request.parameter("when").value_or("now");
  if (when != "now" && when != "next_series") throw InputError("when is '{}'; expected now or next_series", when);
  return when != "now";
}

/// Status 404.
struct NoSuchSetting : Error {
  using Error::Error;
};

void take_upload(Controller& controller, const HttpRequest& request) {
  const std::string key = request.path.substr(std::string_view("/api/uploads/").size());
  const std::string reduction = request.parameter("reduction").value_or("");
  const std::string input = request.parameter("input").value_or("");
  if (reduction.empty() && !input.empty()) throw InputError("input is a key of a reduction; add reduction=NAME");
  if (const auto known = uploadable_keys(!reduction.empty()); std::ranges::count(known, key) == 0) {
    if (std::ranges::count(uploadable_keys(true), key) > 0) {
      throw InputError("{} is a key of a reduction; add reduction=NAME", key);
    }
    throw NoSuchSetting("'{}' takes no upload; expected {}", key, fmt::join(known, ", "));
  }
  controller.upload({.key = key,
                     .name = request.parameter("name").value_or(key),
                     .dataset = request.parameter("dataset").value_or(""),
                     .contents = request.body,
                     .detector = request.parameter("detector").value_or(""),
                     .reduction = reduction,
                     .input = input},
                    asks_to_hold(request));
}

void reset_one_change(Controller& controller, const HttpRequest& request) {
  const std::string path = request.path.substr(request.path.rfind('/') + 1);
  if (path.empty() || !controller.reset(path)) throw NoSuchSetting("'{}' has not been changed", path);
}

HttpResponse refusal_of_field(const InputError& error) {
  const auto* const blamed = dynamic_cast<const SettingError*>(&error);
  Json body{{"error", error.what()}, {"field", nullptr}};
  if (blamed != nullptr) body["field"] = blamed->field();
  return {.status = 400, .body = json_text(body)};
}

/// openapi.json describes the routes. All that it says of settings is filled in from their declarations.
std::string api_description() {
  Json document = Json::parse(
#include "openapi.inc"
  );
  Json& schemas = document["components"]["schemas"];
  Json& top = schemas["Settings"]["properties"] = schema_properties(service_keys());
  top["reductions"]["additionalProperties"]["$ref"] = "#/components/schemas/Reduction";
  top["detectors"]["additionalProperties"]["$ref"] = "#/components/schemas/Detector";
  Json& detector = schemas["Detector"]["properties"] = schema_properties(own_detector_keys());
  detector["reductions"] = top["reductions"];
  schemas["Reduction"]["properties"] = schema_properties(reduction_table_keys());
  for (const SettingGroup& kind : reduction_groups()) {
    if (kind.example.empty()) continue;
    schemas["Reduction"]["x-kinds"].push_back(
        {{"name", kind.name}, {"key", kind.example_key}, {"example", kind.example}});
  }
  // The route takes another calibrant than the command, which openapi.json describes.
  Json calibration_keys = schema_properties(calibration::problem_keys().subspan(1));
  for (Json& schema : calibration_keys) schema.erase("readOnly");
  schemas["CalibrationRequest"]["properties"].update(calibration_keys);
  std::set<std::string_view> file_keys;
  for (const bool of_reduction : {false, true}) {
    std::ranges::copy(uploadable_keys(of_reduction), std::inserter(file_keys, file_keys.end()));
  }
  schemas["FileSetting"]["enum"] = file_keys;
  return json_text(document, 2);
}

}  // namespace

void add_control_routes(Controller& controller, std::string_view access, std::vector<HttpRoute>& routes) {
  const auto state = [&controller, access](const HttpRequest& request) -> HttpResponse {
    Json body = controller.settings().describe();
    body.update({{"persistent", controller.persistent()}, {"access", access}});
    return {.status = request.method != "GET" && asks_to_hold(request) ? 202 : 200, .body = json_text(body)};
  };
  const auto add = [&](const char* method, const char* path, const std::vector<std::string_view>& parameters,
                       const std::function<void(const HttpRequest&)>& change) {
    routes.push_back({method, path, [=](const HttpRequest& request) {
                        try {
                          refuse_other_parameters(request, parameters);
                          change(request);
                          return state(request);
                        } catch (const NoSuchSetting& error) {
                          return error_response(404, error.what());
                        } catch (const InputError& error) {
                          return refusal_of_field(error);
                        }
                      }});
  };
  routes.push_back({"GET", "/api/config", [&controller](const HttpRequest&) {
                      return HttpResponse{.body = json_text(controller.settings().shown())};
                    }});
  routes.push_back({"GET", "/api/config/state", state});
  add("PATCH", "/api/config", {"when"},
      [&controller](const HttpRequest& request) { controller.patch(request.body, asks_to_hold(request)); });
  add("DELETE", "/api/config/held", {}, [&controller](const HttpRequest&) { controller.cancel_held(); });
  add("DELETE", "/api/config/changes", {}, [&controller](const HttpRequest&) { controller.reset(""); });
  add("DELETE", "/api/config/changes/*", {}, std::bind_front(reset_one_change, std::ref(controller)));
  add("POST", "/api/config/reload", {}, [&controller](const HttpRequest&) { controller.reload(); });
  add("PUT", "/api/uploads/*", {"name", "dataset", "detector", "reduction", "input", "when"},
      std::bind_front(take_upload, std::ref(controller)));
  routes.back().largest_body = largest_upload;

  routes.push_back(
      {"GET", "/api/openapi.json", [](const HttpRequest&) { return HttpResponse{.body = api_description()}; }});
  routes.push_back({"GET", "/api"});
  Json index{{"version", version()}};
  for (const HttpRoute& route : routes) index["routes"].push_back(fmt::format("{} {}", route.method, route.path));
  routes.back().handler = [body = json_text(index)](const HttpRequest&) { return HttpResponse{.body = body}; };
}

}  // namespace ringstream::control
