#include "server/detector/simplon.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "core/errors.hpp"
#include "server/control/merge_patch.hpp"

namespace ringstream {
namespace {

constexpr std::string_view base64_digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
constexpr std::size_t simplon_mask_pixel_bytes = 4;

/// Skips line ends and padding.
std::string from_base64(std::string_view text) {
  std::array<int, 256> values{};
  values.fill(-1);
  for (int value = 0; const char digit : base64_digits) values[static_cast<unsigned char>(digit)] = value++;
  std::string bytes;
  bytes.reserve(text.size() / 4 * 3);
  unsigned bits = 0;
  unsigned count = 0;
  for (const char digit : text) {
    const int value = values[static_cast<unsigned char>(digit)];
    if (value < 0) continue;
    bits = bits << 6U | static_cast<unsigned>(value);
    count += 6;
    if (count < 8) continue;
    count -= 8;
    bytes += static_cast<char>(bits >> count);
  }
  return bytes;
}

std::string to_base64(std::string_view bytes) {
  std::string text;
  unsigned bits = 0;
  unsigned count = 0;
  for (const char byte : bytes) {
    bits = bits << 8U | static_cast<unsigned char>(byte);
    for (count += 8; count >= 6; count -= 6) text += base64_digits[bits >> (count - 6) & 63U];
  }
  if (count > 0) text += base64_digits[bits << (6 - count) & 63U];
  text.append((4 - text.size() % 4) % 4, '=');
  return text;
}

}  // namespace

Simplon::Simplon(HttpClient http, std::stop_token stop) : http_(std::move(http)), stop_(std::move(stop)) {
  const control::Json version = get("/detector/api/version");
  if (version.is_string()) version_ = version.get<std::string>();
  if (version_.empty() || version_.find_first_not_of("0123456789.") != std::string::npos) {
    throw IoError("{} gives no version of the SIMPLON API; expected one such as 1.8.0", http_.address());
  }
}

std::string Simplon::path_of(std::string_view module, std::string_view name) const {
  return fmt::format("/{}/api/{}/{}", module, version_, name);
}

control::Json Simplon::get(const std::string& path) const {
  const std::chrono::seconds timeout(path.ends_with("pixel_mask") ? 60 : 5);
  const HttpClient::Reply reply = http_.send({.target = path, .timeout = timeout}, stop_);
  if (reply.status != 200) throw IoError("{} answered GET {} with status {}", http_.address(), path, reply.status);
  try {
    return std::move(control::parse_object(reply.body, "the answer")["value"]);
  } catch (const InputError& error) {
    throw IoError("{}, GET {}: {}", http_.address(), path, error.what());
  }
}

std::uint64_t Simplon::get_count(const std::string& path) const {
  const control::Json value = get(path);
  if (!value.is_number_unsigned()) throw IoError("{} answered GET {} without a count", http_.address(), path);
  return value.get<std::uint64_t>();
}

void Simplon::set_stream_config(std::string_view name, std::string_view value) const {
  const std::string path = path_of("stream", fmt::format("config/{}", name));
  const int status =
      http_.send({.method = "PUT", .target = path, .body = fmt::format(R"({{"value":"{}"}})", value)}, stop_).status;
  // Firmware without Stream V2 has no format.
  const bool needless = status == 404 && value == "legacy";
  if (status >= 300 && !needless) throw IoError("{} answered PUT {} with status {}", http_.address(), path, status);
}

bool Simplon::stream_enabled() const { return get(path_of("stream", "config/mode")) == "enabled"; }

void Simplon::enable_stream(std::string_view format) const {
  if (!format.empty()) set_stream_config("format", format);
  set_stream_config("header_detail", "all");
  set_stream_config("mode", "enabled");
}

std::uint64_t Simplon::dropped_frames() const { return get_count(path_of("stream", "status/dropped")); }

Mask Simplon::pixel_mask(unsigned threshold) const {
  // The manuals disagree on the order of the mask's own `shape`.
  const Shape shape{.rows = get_count(path_of("detector", "config/y_pixels_in_detector")),
                    .columns = get_count(path_of("detector", "config/x_pixels_in_detector"))};
  control::Json value = get(path_of(
      "detector", threshold == 0 ? "config/pixel_mask" : fmt::format("config/threshold/{}/pixel_mask", threshold)));
  if (!value.is_object() || value["type"] != "<u4" || !value["data"].is_string()) {
    throw IoError("the mask from {} is unusable; expected base64 data of type <u4", http_.address());
  }
  const std::string bytes = from_base64(value["data"].get_ref<const std::string&>());
  if (std::max(shape.rows, shape.columns) > bytes.size() || shape.pixels() * simplon_mask_pixel_bytes != bytes.size()) {
    throw IoError("the mask from {} has {} bytes; expected 4 for each of {}", http_.address(), bytes.size(),
                  to_string(shape));
  }
  Mask mask(shape);
  for (std::size_t index = 0; index < bytes.size(); ++index) {
    if (bytes[index] != 0) mask.values[index / simplon_mask_pixel_bytes] = 1;
  }
  return mask;
}

control::Json simplon_mask_value(const Mask& mask) {
  std::string bytes(mask.values.size() * simplon_mask_pixel_bytes, '\0');
  for (std::size_t pixel = 0; pixel < mask.values.size(); ++pixel) {
    bytes[pixel * simplon_mask_pixel_bytes] = mask.values[pixel] != 0 ? 1 : 0;
  }
  return {{"__darray__", {1, 0, 0}},
          {"type", "<u4"},
          {"shape", {mask.shape.rows, mask.shape.columns}},
          {"filters", {"base64"}},
          {"data", to_base64(bytes)}};
}

}  // namespace ringstream
