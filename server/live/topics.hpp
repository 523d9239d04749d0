#pragma once

#include "server/live/feed_message.hpp"
#include "server/live/live_store.hpp"

namespace ringstream::live {

/// The feed's messages, as docs/live-view.md describes them.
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
