#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <string>

#include "core/buffer.hpp"

namespace ringstream {

/// A PUB socket whose subscribers' backlogs are bounded in bytes. For one thread at a time.
///
/// ZeroMQ counts a backlog in messages, and its limit cannot safely change on a live connection. So the limit is set
/// once, from the size that messages are expected to keep to.
class PubSocket {
 public:
  /// Throws `IoError` if the address is in use, and `InputError` if it is unusable.
  PubSocket(std::string endpoint, std::size_t backlog_limit, std::size_t message_bytes);
  /// Gives subscribers a few seconds to take what was sent.
  ~PubSocket();
  PubSocket(const PubSocket&) = delete;
  PubSocket& operator=(const PubSocket&) = delete;

  /// With the port that was bound.
  [[nodiscard]] const std::string& endpoint() const { return endpoint_; }
  [[nodiscard]] std::size_t message_bytes() const { return message_bytes_; }
  /// Of large parts that some subscriber has yet to take.
  [[nodiscard]] std::size_t backlog_bytes() const { return backlog_bytes_; }

  /// Never waits. Large parts are shared, not copied. Returns the message's size.
  std::size_t send(std::span<const Buffer> parts);

 private:
  struct Binding;

  void bind();

  std::string endpoint_;
  const std::size_t backlog_limit_;
  std::size_t message_bytes_;
  std::atomic<std::size_t> backlog_bytes_ = 0;
  std::unique_ptr<Binding> binding_;
};

}  // namespace ringstream
