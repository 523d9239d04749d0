#pragma once

#include <memory>
#include <span>
#include <string>

#include "core/buffer.hpp"

namespace ringstream {

/// To subscribers, a ZeroMQ PUB socket. Each has a backlog of its own, bounded in bytes. Thread-safe.
///
/// libzmq's PUB socket counts a backlog in messages, and lowering that limit stalls live connections. Our messages
/// range from bytes to megabytes and change with the settings, so this speaks PUB's protocol on a STREAM socket.
class PubSocket {
 public:
  /// Throws `IoError` if the address is in use, and `InputError` if it is unusable.
  PubSocket(const std::string& endpoint, std::size_t backlog_limit);
  /// Gives subscribers a few seconds to take what was sent.
  ~PubSocket();
  PubSocket(const PubSocket&) = delete;
  PubSocket& operator=(const PubSocket&) = delete;

  /// With the port that was bound.
  [[nodiscard]] const std::string& endpoint() const;
  [[nodiscard]] std::size_t subscribers() const;
  /// Of the subscriber that is furthest behind.
  [[nodiscard]] std::size_t backlog_bytes() const;

  /// Never waits, and keeps no share in the parts. The first is the topic. Returns the message's size.
  std::size_t send(std::span<const Buffer> parts);

 private:
  class Connections;
  std::unique_ptr<Connections> connections_;
};

}  // namespace ringstream
