#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "protocol/published.hpp"

namespace ringstream {

/// Messages that the service published and this subscriber never got. A message can hold several frames.
struct Loss {
  std::string topic;
  std::uint64_t messages = 0;

  friend bool operator==(const Loss&, const Loss&) = default;
};

/// What the arrival of a message showed about those before it.
struct Continuity {
  std::vector<Loss> losses;
  /// It comes from another instance of the service than the last one did. What was lost then cannot be counted.
  bool restarted = false;
};

/// Finds losses from gaps in `seq`, and lost tails from `status/`. What was sent before joining is no loss.
class LossTracker {
 public:
  /// The topic prefixes that are subscribed to.
  explicit LossTracker(std::vector<std::string> prefixes) : prefixes_(std::move(prefixes)) {}

  Continuity observe(const PublishedMessage& message);
  [[nodiscard]] bool subscribed(const std::string& topic) const;

 private:
  /// Notes that everything below `sent` has been published.
  void account(const std::string& topic, std::uint64_t sent, std::vector<Loss>& losses);

  std::vector<std::string> prefixes_;
  std::string instance_;
  /// Once a status has listed the topics, any other one starts from its first message.
  bool seen_status_ = false;
  std::map<std::string, std::uint64_t> next_seq_;
};

}  // namespace ringstream
