#pragma once

#include <functional>
#include <optional>

#include "transport/message.hpp"

namespace ringstream {

/// What a `SenderConnection` sends. It lends each message, and learns what became of it. Called on the socket's thread.
class Supply {
 public:
  struct Loan {
    std::uint64_t ticket = 0;
    SharedMessage message;
  };

  virtual ~Supply() = default;

  virtual std::optional<Loan> lend() = 0;
  /// The connection has delivered all of it.
  virtual void delivered(std::uint64_t ticket) = 0;
  /// Its connection ended before that.
  virtual void take_back(std::uint64_t ticket) = 0;
  /// There is a consumer to serve, after none or in place of one that has left.
  virtual void consumer_came() {}
  /// It has ended the last of its connections, and nothing is lent.
  virtual void consumer_left() {}
  /// An earlier message without which a new consumer cannot use the next ones, or null.
  virtual SharedMessage opening() { return nullptr; }
  /// For a supply that may have a message only some time after `lend` has asked. An empty `wake` ends the calls.
  virtual void on_lendable(const std::function<void()>& /*wake*/) {}
};

}  // namespace ringstream
