#include "server/live/feed.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "core/errors.hpp"
#include "core/thread_name.hpp"

namespace ringstream::live {
namespace {

constexpr std::chrono::microseconds feed_interval{33'333};
/// A page that has no news is still answered, so that it can tell a quiet service from a dead one.
constexpr std::chrono::milliseconds feed_heartbeat{250};
/// Well below what a socket refuses.
constexpr std::size_t feed_queue_bytes = std::size_t{4} << 20U;
/// A topic that no page has asked for in this many rounds is forgotten.
constexpr std::uint64_t topic_rounds_kept = 30;

std::string product_of_topic(const std::string& topic) { return topic.substr(topic.find('/') + 1); }

}  // namespace

Feed::Feed(std::shared_ptr<const Results> store, std::shared_ptr<Previewer> previewer, prometheus::Registry& registry)
    : store_(std::move(store)),
      previewer_(std::move(previewer)),
      page_count_(add_gauge(registry, "live_pages", "Open pages of the live view")),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

WebSocketListener Feed::open(std::shared_ptr<WebSocket> socket) {
  const auto page = std::make_shared<Page>(Page{.socket = std::move(socket)});
  const std::scoped_lock opening(mutex_);
  pages_.push_back(page);
  page_count_.Increment();
  opened_.notify_one();
  const auto message = [this, page](std::string_view request) {
    const std::scoped_lock lock(mutex_);
    page->request = request;
  };
  const auto closed = [this, page] {
    const std::scoped_lock lock(mutex_);
    pages_.remove(page);
    page_count_.Decrement();
  };
  return {.message = message, .closed = closed};
}

void Feed::run(const std::stop_token& stop) {
  name_this_thread("live-view");
  std::unique_lock lock(mutex_);
  while (opened_.wait(lock, stop, [this] { return !pages_.empty(); }) && !stop.stop_requested()) {
    const auto next = Clock::now() + feed_interval;
    const auto pages = pages_;
    lock.unlock();
    ++round_;
    std::erase_if(topics_, [this](const auto& entry) { return entry.second.round + topic_rounds_kept < round_; });
    const FeedMessage progress = encode_progress(store_->progress());
    for (const auto& page : pages) {
      try {
        serve(*page, progress);
      } catch (const std::exception& error) {
        page->socket->send(encode_refusal(error.what()), WebSocket::Kind::binary);
        page->waiting = false;
      }
    }
    lock.lock();
    opened_.wait_until(lock, stop, next, [] { return false; });
    if (pages_.empty()) topics_.clear();
  }
}

void Feed::serve(Page& page, const FeedMessage& progress) {
  if (page.unsent.empty() && page.socket->queued_bytes() == 0) {
    std::unique_lock lock(mutex_);
    const std::optional<std::string> request = std::exchange(page.request, std::nullopt);
    lock.unlock();
    if (request) {
      subscribe(page, *request);
      page.waiting = true;
    }
  }
  if (page.waiting) {
    std::deque<FeedMessage> news;
    for (auto& [name, position] : page.topics) {
      if (FeedMessage message = news_of(name, position)) news.push_back(std::move(message));
    }
    if (news.empty() && Clock::now() - page.last_update < feed_heartbeat) return;
    page.unsent = std::move(news);
    page.unsent.push_back(progress);
    page.waiting = false;
    page.last_update = Clock::now();
  }
  for (; !page.unsent.empty() && page.socket->queued_bytes() < feed_queue_bytes; page.unsent.pop_front()) {
    if (!page.socket->send(page.unsent.front(), WebSocket::Kind::binary)) page.socket->close();
  }
}

void Feed::subscribe(Page& page, std::string_view request) {
  constexpr std::size_t longest_request = 8192;
  constexpr std::size_t most_topics = 64;
  const auto document = nlohmann::json::parse(request.size() <= longest_request ? request : "", nullptr, false);
  const auto names = document.find("topics");
  if (names == document.end() || !names->is_array() || names->size() > most_topics ||
      !std::ranges::all_of(*names, &nlohmann::json::is_string)) {
    throw InputError(R"(expected {{"topics": [NAME, ...]}} with at most {} names)", most_topics);
  }
  std::map<std::string, Position> wanted;
  for (const auto& name : *names) wanted[name.get<std::string>()] = page.topics[name.get<std::string>()];
  page.topics = std::move(wanted);
}

Feed::Topic& Feed::refreshed(const std::string& name) {
  Topic& topic = topics_[name];
  if (std::exchange(topic.round, round_) == round_) return topic;
  if (name == "overview") {
    if (const auto overview = store_->overview(topic.version)) topic.messages[0] = encode_overview(*overview);
  } else if (name == "preview" && previewer_) {
    if (const auto picture = previewer_->take(topic.version)) topic.messages[0] = picture;
  } else if (name.starts_with("newest/")) {
    const auto newest = store_->newest(product_of_topic(name), topic.version);
    if (newest) topic.messages[0] = encode_newest(*newest);
  } else if (name.starts_with("waterfall/") || name.starts_with("trends/")) {
    if (auto history = store_->history(product_of_topic(name), topic.version)) {
      topic.history = std::move(history);
      topic.messages.clear();
    }
  }
  return topic;
}

FeedMessage Feed::news_of(const std::string& name, Position& position) {
  Topic& topic = refreshed(name);
  if (position.version == topic.version) return nullptr;
  const Position had = std::exchange(position, {.version = topic.version});
  if (topic.version == 0) return nullptr;
  if (!topic.history) return topic.messages[0];

  position.epoch = topic.history->epoch;
  position.rows = topic.history->rows.size();
  // The row that was last may have grown since.
  const std::size_t from = had.epoch == position.epoch && had.rows > 0 ? had.rows - 1 : 0;
  const auto encode = name.starts_with("trends/") ? encode_trends : encode_waterfall;
  FeedMessage& message = topic.messages[from];
  if (!message) message = encode(product_of_topic(name), *topic.history, from);
  return message;
}

}  // namespace ringstream::live
