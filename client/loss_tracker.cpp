#include "client/loss_tracker.hpp"

#include <algorithm>

#include "protocol/topics.hpp"

namespace ringstream {

bool LossTracker::subscribed(const std::string& topic) const {
  return std::ranges::any_of(prefixes_, [&topic](const std::string& prefix) { return topic.starts_with(prefix); });
}

void LossTracker::account(const std::string& topic, std::uint64_t sent, std::vector<Loss>& losses) {
  std::uint64_t& next = next_seq_.try_emplace(topic, seen_status_ ? first_seq : sent).first->second;
  if (sent > next) losses.push_back({topic, sent - next});
  next = std::max(next, sent);
}

Continuity LossTracker::observe(const PublishedMessage& message) {
  Continuity continuity;
  if (message.instance != instance_) {
    continuity.restarted = !instance_.empty();
    instance_ = message.instance;
    seen_status_ = false;
    next_seq_.clear();
  }
  account(message.topic, message.seq, continuity.losses);
  next_seq_[message.topic] = message.seq + 1;

  if (const auto* status = std::get_if<Status>(&message.body)) {
    for (const auto& [topic, last] : status->topics) {
      if (topic != status_topic && subscribed(topic)) account(topic, last + 1, continuity.losses);
    }
    seen_status_ = true;
  }
  return continuity;
}

}  // namespace ringstream
