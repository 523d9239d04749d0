#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>

#include "transport/source_socket.hpp"

namespace ringstream {

struct RecordOptions {
  SourceOptions source;
  std::string path;
  bool overwrite = false;
  /// Stop after this many ends of series.
  std::optional<std::uint64_t> series;
  std::optional<double> seconds;
};

struct RecordReport {
  std::uint64_t messages = 0;
  std::uint64_t images = 0;
  std::uint64_t ended_series = 0;
  std::uint64_t bytes = 0;
  /// Messages over the limit, against the protocol or cut short, each of which cost the connection.
  std::uint64_t refused = 0;
  /// What showed that the source has another consumer, if the recorder left it for that.
  std::optional<std::string> sign_of_sharing;
  bool left_in_a_gap = true;
};

/// Saves every message of a stream, also those that are no valid part of one. Throws `InputError` and `IoError`.
RecordReport record_stream(const RecordOptions& options, const std::stop_token& stop);

}  // namespace ringstream
