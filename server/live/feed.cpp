#include "server/live/feed.hpp"

#include "core/thread_name.hpp"
#include "server/live/topics.hpp"

namespace ringstream::live {
namespace {

constexpr std::chrono::microseconds feed_interval{33'333};
/// A page that has no news is still answered, so that it can tell a quiet service from a dead one.
constexpr std::chrono::milliseconds feed_heartbeat{250};
/// Well below what a socket refuses.
constexpr std::size_t feed_queue_bytes = std::size_t{4} << 20U;

}  // namespace

Feed::Feed(std::shared_ptr<const LiveStore> store, std::shared_ptr<Previewer> previewer,
           std::function<void(std::size_t)> counted)
    : store_(std::move(store)),
      previewer_(std::move(previewer)),
      counted_(std::move(counted)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

WebSocketListener Feed::open(std::shared_ptr<WebSocket> socket) {
  const auto page = std::make_shared<Page>(Page{.socket = std::move(socket)});
  const std::scoped_lock opening(mutex_);
  pages_.push_back(page);
  counted_(pages_.size());
  opened_.notify_one();
  const auto message = [this, page](std::string_view request) {
    const std::scoped_lock lock(mutex_);
    page->request = request;
  };
  const auto closed = [this, page] {
    const std::scoped_lock lock(mutex_);
    pages_.remove(page);
    counted_(pages_.size());
  };
  return {.message = message, .closed = closed};
}

void Feed::run(const std::stop_token& stop) {
  name_this_thread("live-view");
  std::unique_lock lock(mutex_);
  while (opened_.wait(lock, stop, [this] { return !pages_.empty(); }) && !stop.stop_requested()) {
    Updates updates(*store_, *previewer_);
    while (!pages_.empty() && !stop.stop_requested()) {
      const auto next = Clock::now() + feed_interval;
      const auto pages = pages_;
      lock.unlock();
      updates.advance();
      const FeedMessage progress = encode_progress(store_->progress());
      for (const auto& page : pages) {
        try {
          serve(*page, updates, progress);
        } catch (const std::exception& error) {
          page->socket->send(encode_refusal(error.what()), WebSocket::Kind::binary);
          page->waiting = false;
        }
      }
      lock.lock();
      opened_.wait_until(lock, stop, next, [] { return false; });
    }
  }
}

void Feed::serve(Page& page, Updates& updates, const FeedMessage& progress) {
  if (page.unsent.empty() && page.socket->queued_bytes() == 0) {
    std::unique_lock lock(mutex_);
    const std::optional<std::string> request = std::exchange(page.request, std::nullopt);
    lock.unlock();
    if (request) {
      page.subscription.change_to(*request);
      page.waiting = true;
    }
  }
  if (page.waiting) {
    const std::vector<FeedMessage> news = updates.news_for(page.subscription);
    if (news.empty() && Clock::now() - page.last_update < feed_heartbeat) return;
    page.unsent.assign(news.begin(), news.end());
    page.unsent.push_back(progress);
    page.waiting = false;
    page.last_update = Clock::now();
  }
  for (; !page.unsent.empty() && page.socket->queued_bytes() < feed_queue_bytes; page.unsent.pop_front()) {
    if (!page.socket->send(page.unsent.front(), WebSocket::Kind::binary)) page.socket->close();
  }
}

}  // namespace ringstream::live
