#pragma once

#include <nlohmann/json_fwd.hpp>

#include "client/http_client.hpp"
#include "core/image.hpp"

namespace ringstream {

/// The few calls of DECTRIS's SIMPLON API that a reader of the stream needs. None of them is a command, so nothing
/// here can arm or trigger. All throw `IoError`.
class Simplon {
 public:
  /// Asks for the API's version.
  Simplon(HttpClient http, std::stop_token stop);

  [[nodiscard]] bool stream_enabled() const;
  /// With full headers. `format` is "legacy", "cbor", or empty to leave it.
  void enable_stream(std::string_view format) const;
  /// Since the detector was last armed.
  [[nodiscard]] std::uint64_t dropped_frames() const;
  /// Of a threshold from 1 up, or for 0 the general one.
  [[nodiscard]] Mask pixel_mask(unsigned threshold) const;

 private:
  [[nodiscard]] std::string path_of(std::string_view module, std::string_view name) const;
  [[nodiscard]] nlohmann::json get(const std::string& path) const;
  [[nodiscard]] std::uint64_t get_count(const std::string& path) const;
  void set_stream_config(std::string_view name, std::string_view value) const;

  HttpClient http_;
  std::stop_token stop_;
  std::string version_;
};

/// The `value` of a mask as the API gives it.
nlohmann::json simplon_mask_value(const Mask& mask);

}  // namespace ringstream
