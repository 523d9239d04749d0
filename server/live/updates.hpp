#pragma once

#include <map>
#include <string>
#include <vector>

#include "server/live/live_store.hpp"
#include "server/live/previewer.hpp"

namespace ringstream::live {

/// What one page wants, and what it has of that.
struct Subscription {
  struct Position {
    std::uint64_t version = 0;
    /// For histories.
    std::uint64_t epoch = 0;
    std::size_t rows = 0;
  };

  static constexpr std::size_t most_topics = 64;

  /// Reads `{"topics": [...]}`. Throws `InputError`.
  void change_to(std::string_view request);

  std::map<std::string, Position> topics;
};

/// Makes the pages' updates. However many want a message, it is encoded once. For one thread at a time.
class Updates {
 public:
  Updates(const LiveStore& store, Previewer& previewer) : store_(store), previewer_(previewer) {}

  /// Lets the next updates see newer results, and forgets the topics that nobody has asked for lately.
  void advance();
  /// The messages that the page lacks; it is then taken to have them.
  std::vector<FeedMessage> news_for(Subscription& subscription);

 private:
  struct Topic {
    std::uint64_t refreshed = 0;
    std::uint64_t version = 0;
    FeedMessage message;
    std::optional<History> history;
    /// By first row.
    std::map<std::size_t, FeedMessage> history_messages;
  };

  void refresh(const std::string& name, Topic& topic);
  static FeedMessage history_message(const std::string& name, Topic& topic, Subscription::Position& position);

  const LiveStore& store_;
  Previewer& previewer_;
  std::uint64_t tick_ = 1;
  std::map<std::string, Topic> topics_;
};

}  // namespace ringstream::live
