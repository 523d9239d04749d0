#pragma once

#include <nlohmann/json_fwd.hpp>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/array.hpp"

namespace ringstream::live {

using FeedMessage = std::shared_ptr<const std::string>;

/// One WebSocket message for the page: the length of a JSON header as `<u4`, that header with `topic` and `arrays`
/// added, then the arrays, each from a multiple of 8 bytes so that the page can view them in place.
FeedMessage encode_feed_message(const std::string& topic, nlohmann::json header, std::span<const Array> arrays = {});

template <typename T>
Array array_of(const std::string& name, const std::vector<T>& values, const std::vector<std::size_t>& shape) {
  return {.name = name, .type = data_type_of<T>(), .shape = shape, .data = Buffer::copy_of(std::span(values))};
}

}  // namespace ringstream::live
