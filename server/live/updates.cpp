#include "server/live/updates.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "core/errors.hpp"
#include "server/live/topics.hpp"

namespace ringstream::live {
namespace {

constexpr std::uint64_t topic_ticks_kept = 30;

std::string reduction_of_topic(const std::string& topic) { return topic.substr(topic.find('/') + 1); }

}  // namespace

void Subscription::change_to(std::string_view request) {
  constexpr std::size_t longest_request = 8192;
  const auto document = nlohmann::json::parse(request.size() <= longest_request ? request : "", nullptr, false);
  const auto names = document.find("topics");
  if (names == document.end() || !names->is_array() || names->size() > most_topics ||
      !std::ranges::all_of(*names, &nlohmann::json::is_string)) {
    throw InputError(R"(expected {{"topics": [NAME, ...]}} with at most {} names)", most_topics);
  }
  std::map<std::string, Position> wanted;
  for (const auto& name : *names) wanted[name.get<std::string>()] = topics[name.get<std::string>()];
  topics = std::move(wanted);
}

void Updates::advance() {
  ++tick_;
  std::erase_if(topics_, [this](const auto& entry) { return entry.second.refreshed + topic_ticks_kept < tick_; });
}

void Updates::refresh(const std::string& name, Topic& topic) {
  if (std::exchange(topic.refreshed, tick_) == tick_) return;
  if (name == "overview") {
    if (const auto overview = store_.overview(topic.version)) topic.message = encode_overview(*overview);
  } else if (name == "preview") {
    if (const auto picture = previewer_.take(topic.version)) topic.message = picture;
  } else if (name.starts_with("newest/")) {
    const auto newest = store_.newest(reduction_of_topic(name), topic.version);
    if (newest) topic.message = encode_newest(*newest);
  } else if (name.starts_with("waterfall/") || name.starts_with("trends/")) {
    auto history = store_.history(reduction_of_topic(name), topic.version);
    if (!history) return;
    topic.history = std::move(history);
    topic.history_messages.clear();
  }
}

FeedMessage Updates::history_message(const std::string& name, Topic& topic, Subscription::Position& position) {
  const History& history = topic.history.value();
  // The row that was last may have grown since.
  const std::size_t from = position.epoch == history.epoch && position.rows > 0 ? position.rows - 1 : 0;
  position.epoch = history.epoch;
  position.rows = history.rows.size();
  FeedMessage& message = topic.history_messages[from];
  if (!message) {
    const auto encode = name.starts_with("trends/") ? encode_trends : encode_waterfall;
    message = encode(reduction_of_topic(name), history, from);
  }
  return message;
}

std::vector<FeedMessage> Updates::news_for(Subscription& subscription) {
  std::vector<FeedMessage> news;
  for (auto& [name, position] : subscription.topics) {
    Topic& topic = topics_[name];
    refresh(name, topic);
    if (std::exchange(position.version, topic.version) == topic.version) continue;
    if (topic.version == 0) {
      position = {};
      continue;
    }
    const FeedMessage message = topic.history ? history_message(name, topic, position) : topic.message;
    if (message) news.push_back(message);
  }
  return news;
}

}  // namespace ringstream::live
