#pragma once

#include <string>

#include "pipeline/pipeline.hpp"
#include "protocol/published.hpp"

namespace ringstream {

/// What `/api/status` tells beyond `status/`.
struct StatusDetails {
  std::string instance;
  std::string source;
  std::size_t links = 0;
  std::size_t connected_links = 0;
  std::string publish;
  PipelineState pipeline;
  /// Why the service has left its source, and where the messages are that it took.
  std::optional<std::string> source_left;
};

std::string status_json(const Status& status, const StatusDetails& details);

/// The keys of a published message, and each array under its name as nested lists, with null for NaN.
std::string patterns_json(const Patterns& patterns, const std::string& instance);

}  // namespace ringstream
