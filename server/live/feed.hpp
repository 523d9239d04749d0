#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <thread>

#include "http/route.hpp"
#include "server/live/updates.hpp"

namespace ringstream::live {

/// Sends updates to the open pages at screen rate, from one thread that sleeps while there is none. A page gets one
/// update for each request, so a slow page is sent less, and a stalled one nothing.
class Feed {
 public:
  /// `counted` hears the number of pages whenever it changes.
  Feed(std::shared_ptr<const LiveStore> store, std::shared_ptr<Previewer> previewer,
       std::function<void(std::size_t)> counted);

  /// The feed must outlive the listener.
  WebSocketListener open(std::shared_ptr<WebSocket> socket);

 private:
  using Clock = std::chrono::steady_clock;

  struct Page {
    std::shared_ptr<WebSocket> socket;
    /// Guarded by the feed's mutex. The rest belongs to its thread.
    std::optional<std::string> request;
    Subscription subscription;
    bool waiting = false;
    Clock::time_point last_update;
    std::deque<FeedMessage> unsent;
  };

  void run(const std::stop_token& stop);
  void serve(Page& page, Updates& updates, const FeedMessage& progress);

  const std::shared_ptr<const LiveStore> store_;
  const std::shared_ptr<Previewer> previewer_;
  const std::function<void(std::size_t)> counted_;
  std::mutex mutex_;
  std::condition_variable_any opened_;
  std::list<std::shared_ptr<Page>> pages_;
  std::jthread thread_;
};

}  // namespace ringstream::live
