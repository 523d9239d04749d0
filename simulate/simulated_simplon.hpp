#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <stop_token>

#include "http/http_server.hpp"
#include "protocol/series_header.hpp"

namespace ringstream {

/// Serves what `Simplon` asks of a detector. Like one that has just started, it has its stream switched off.
class SimulatedSimplon {
 public:
  /// `address` is "HOST:PORT", where port 0 takes a free one. Throws `InputError` or `IoError`.
  SimulatedSimplon(const std::string& address, SeriesHeader header, bool stream_v2);

  [[nodiscard]] std::string address() const { return http_->address(); }

  /// Waits until the stream is on, or a stop is requested. Then clears the dropped count, as arming does.
  void arm_when_enabled(const std::stop_token& stop);
  void count_dropped(std::uint64_t frames);

 private:
  HttpResponse answer(const HttpRequest& request);
  HttpResponse configure_stream(const std::string& name, const HttpRequest& request);
  [[nodiscard]] HttpResponse describe_detector(std::string_view name) const;

  const SeriesHeader header_;
  std::mutex mutex_;
  std::condition_variable_any configured_;
  std::map<std::string, std::string> stream_config_;
  std::uint64_t dropped_ = 0;
  std::unique_ptr<HttpServer> http_;
};

}  // namespace ringstream
