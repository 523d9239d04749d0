#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "http/route.hpp"
#include "server/live/previewer.hpp"

namespace ringstream::live {

/// Sends updates to the open pages at screen rate, from one thread that sleeps while there is none. A page gets one
/// update for each request, so a slow page is sent less, and a stalled one nothing. However many pages want a message,
/// it is encoded once.
class Feed {
 public:
  /// A saved file has no `previewer`.
  Feed(std::shared_ptr<const Results> store, std::shared_ptr<Previewer> previewer, prometheus::Registry& registry);

  /// The feed must outlive the listener.
  WebSocketListener open(std::shared_ptr<WebSocket> socket);

 private:
  using Clock = std::chrono::steady_clock;

  /// What a page has of a topic.
  struct Position {
    std::uint64_t version = 0;
    /// For histories.
    std::uint64_t epoch = 0;
    std::size_t rows = 0;
  };

  struct Topic {
    /// The round in which it was last read from the store.
    std::uint64_t round = 0;
    std::uint64_t version = 0;
    std::optional<History> history;
    /// By the first row of the history that they hold; any other topic has only the one at 0.
    std::map<std::size_t, FeedMessage> messages;
  };

  struct Page {
    std::shared_ptr<WebSocket> socket;
    /// Guarded by the feed's mutex. The rest belongs to its thread.
    std::optional<std::string> request;
    std::map<std::string, Position> topics;
    bool waiting = false;
    Clock::time_point last_update;
    std::deque<FeedMessage> unsent;
  };

  void run(const std::stop_token& stop);
  void serve(Page& page, const FeedMessage& progress);
  /// Reads `{"topics": [...]}`. Throws `InputError`.
  static void subscribe(Page& page, std::string_view request);
  Topic& refreshed(const std::string& name);
  /// What the page lacks of the topic, or null. It is then taken to have that.
  FeedMessage news_of(const std::string& name, Position& position);

  const std::shared_ptr<const Results> store_;
  const std::shared_ptr<Previewer> previewer_;
  prometheus::Gauge& page_count_;
  // These two belong to the thread.
  std::uint64_t round_ = 0;
  std::map<std::string, Topic> topics_;
  std::mutex mutex_;
  std::condition_variable_any opened_;
  std::list<std::shared_ptr<Page>> pages_;
  std::jthread thread_;
};

}  // namespace ringstream::live
