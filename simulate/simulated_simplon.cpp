#include "simulate/simulated_simplon.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "core/errors.hpp"
#include "protocol/text.hpp"
#include "settings/merge_patch.hpp"
#include "settings/values.hpp"

namespace ringstream {
namespace {

HttpResponse simplon_value(control::Json value) {
  control::Json body;
  body["value"] = std::move(value);
  return {.body = control::json_text(body)};
}

control::Json simplon_mask_value(const Mask& mask) {
  std::vector<std::uint32_t> pixels(mask.values.size());
  std::ranges::transform(mask.values, pixels.begin(), [](std::uint8_t value) { return value != 0 ? 1U : 0U; });
  return {{"__darray__", {1, 0, 0}},
          {"type", "<u4"},
          {"shape", {mask.shape.rows, mask.shape.columns}},
          {"filters", {"base64"}},
          {"data", to_base64(std::as_bytes(std::span(pixels)))}};
}

HttpResponse no_simplon_parameter() { return error_response(404, "the simulated detector has no such parameter"); }

}  // namespace

SimulatedSimplon::SimulatedSimplon(const std::string& address, SeriesHeader header, bool stream_v2)
    : header_(std::move(header)),
      stream_config_{{"mode", "disabled"}, {"header_detail", "basic"}, {"format", stream_v2 ? "cbor" : "legacy"}} {
  const auto listening = parse_http_address(address);
  if (!listening) throw InputError("cannot serve the SIMPLON API on '{}'; expected HOST:PORT", address);
  const auto handler = [this](const HttpRequest& request) { return answer(request); };
  // A detector has no token.
  http_ = std::make_unique<HttpServer>(listening->first, listening->second,
                                       std::vector<HttpRoute>{{"GET", "/*", handler}, {"PUT", "/stream/*", handler}},
                                       HttpAccess("localhost"));
}

void SimulatedSimplon::arm_when_enabled(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  configured_.wait(lock, stop, [this] { return stream_config_.at("mode") == "enabled"; });
  dropped_ = 0;
}

void SimulatedSimplon::count_dropped(std::uint64_t frames) {
  const std::scoped_lock lock(mutex_);
  dropped_ += frames;
}

HttpResponse SimulatedSimplon::answer(const HttpRequest& request) {
  constexpr std::string_view detector_config = "/detector/api/1.8.0/config/";
  constexpr std::string_view stream_config = "/stream/api/1.8.0/config/";
  const std::string& path = request.path;
  if (path == "/detector/api/version" || path == "/detector/api/version/") return simplon_value("1.8.0");
  if (path == "/detector/api/1.8.0/status/state") return simplon_value("idle");
  if (path.starts_with(detector_config)) return describe_detector(path.substr(detector_config.size()));
  const std::scoped_lock lock(mutex_);
  if (path.starts_with(stream_config)) return configure_stream(path.substr(stream_config.size()), request);
  if (request.method == "GET" && path == "/stream/api/1.8.0/status/dropped") return simplon_value(dropped_);
  return no_simplon_parameter();
}

HttpResponse SimulatedSimplon::configure_stream(const std::string& name, const HttpRequest& request) {
  const auto setting = stream_config_.find(name);
  if (setting == stream_config_.end()) return no_simplon_parameter();
  if (request.method == "GET") return simplon_value(setting->second);

  // The format is that of the socket, which is bound already.
  std::vector<std::string> allowed{setting->second};
  if (name == "mode") allowed = {"enabled", "disabled"};
  if (name == "header_detail") allowed = {"all", "basic", "none"};
  const control::Json value = control::parse_object(request.body, "the body").value("value", control::Json());
  if (!value.is_string() || std::ranges::count(allowed, value.get<std::string>()) == 0) {
    throw InputError("{} is {}; expected one of {}", name, control::json_text(value), control::json_text(allowed));
  }
  setting->second = value.get<std::string>();
  configured_.notify_all();
  return {.body = fmt::format(R"(["{}"])", name)};
}

HttpResponse SimulatedSimplon::describe_detector(std::string_view name) const {
  if (name == "pixel_mask_applied" && header_.mask_applied) return simplon_value(*header_.mask_applied);
  if (name == "mask_to_zero" && header_.mask_to_zero) return simplon_value(*header_.mask_to_zero);
  if (!header_.shape) return no_simplon_parameter();
  if (name == "x_pixels_in_detector") return simplon_value(header_.shape->columns);
  if (name == "y_pixels_in_detector") return simplon_value(header_.shape->rows);
  for (std::size_t index = 0; index < std::max<std::size_t>(1, header_.channels.size()); ++index) {
    if (name == fmt::format("threshold/{}/mode", index + 1)) return simplon_value("enabled");
    if (name != fmt::format("threshold/{}/pixel_mask", index + 1) && name != "pixel_mask") continue;
    const bool has_mask = index < header_.channels.size() && header_.channels[index].mask;
    return simplon_value(simplon_mask_value(has_mask ? *header_.channels[index].mask : Mask(*header_.shape)));
  }
  return no_simplon_parameter();
}

}  // namespace ringstream
