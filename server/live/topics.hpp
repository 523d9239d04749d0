#pragma once

#include <nlohmann/json_fwd.hpp>

#include "server/live/live_store.hpp"

namespace ringstream::live {

/// One WebSocket message for the page: the length of a JSON header as `<u4`, that header, then the arrays, each from a
/// multiple of 8 bytes so that the page can view them in place.
/// The page sends `{"topics": [...]}`, and gets one for each that has changed, then `progress`. The topics are
/// `overview`, `preview`, and `newest/`, `waterfall/` and `trends/` with a reduction's name.
using FeedMessage = std::shared_ptr<const std::string>;

FeedMessage encode_feed_message(const std::string& topic, nlohmann::json header, std::span<const Array> arrays = {});

template <typename T>
Array array_of(const std::string& name, const std::vector<T>& values, const std::vector<std::size_t>& shape) {
  return {.name = name, .type = data_type_of<T>(), .shape = shape, .data = Buffer::copy_of(std::span(values))};
}

FeedMessage encode_overview(const Overview& overview);
FeedMessage encode_newest(const NewestRow& newest);
/// These two hold the rows from `from` on.
FeedMessage encode_waterfall(const std::string& name, const History& history, std::size_t from);
FeedMessage encode_trends(const std::string& name, const History& history, std::size_t from);
/// Ends each update.
FeedMessage encode_progress(const Progress& progress);
/// Stands in for an update that cannot be made.
FeedMessage encode_refusal(std::string_view reason);

}  // namespace ringstream::live
