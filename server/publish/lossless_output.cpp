#include "server/publish/lossless_output.hpp"

#include <algorithm>

#include "core/log.hpp"
#include "protocol/text.hpp"
#include "protocol/topics.hpp"

namespace ringstream {

LosslessOutput::LosslessOutput(const std::string& endpoint, std::size_t buffer_bytes)
    : queue_(buffer_bytes), server_({.endpoint = endpoint, .consumer = "lossless consumer"}, queue_) {}

void LosslessOutput::wait_for_room() {
  while (queue_.full()) {
    const auto began = Clock::now();
    if (began >= waiting_ends_.load()) return;
    const bool has_room = queue_.wait_for_room(began + std::chrono::milliseconds(100));
    seconds_waited_ += std::chrono::duration<double>(Clock::now() - began).count();
    if (has_room || began < next_complaint_.load()) continue;
    next_complaint_ = began + std::chrono::seconds(10);
    log::warning("the lossless consumer is {}, and holds back the service", consumers() == 0 ? "away" : "too slow");
  }
}

void LosslessOutput::send(std::span<const Buffer> parts) {
  queue_.push(copy_as_message(parts));
  server_.wake();
}

void LosslessOutput::send_status(PublishedMessage status) {
  if (consumers() == 0 || queue_.full()) return;
  status.seq = ++last_status_seq_;
  std::erase_if(std::get<Status>(status.body).topics,
                [](const auto& entry) { return is_live_topic(entry.first) || entry.first == status_topic; });
  send(encode_published(status));
}

void LosslessOutput::close(Clock::time_point deadline) {
  queue_.wait_until_delivered(deadline);
  server_.close();
  const auto left = std::ranges::count_if(
      queue_.waiting(), [](const SharedMessage& message) { return as_text(message->parts.front()) != status_topic; });
  if (left > 0) log::error("the lossless consumer has not taken the last {} messages, which are lost", left);
}

}  // namespace ringstream
