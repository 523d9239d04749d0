#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace ringstream {

struct ValueSocketOptions {
  std::string endpoint;
  /// SUB rather than PULL.
  bool subscribe = false;
  bool bind = false;
};

/// Hands the last part of each ZeroMQ message to a function, on a thread of its own. What that throws is logged.
class ValueSocket {
 public:
  /// Throws `InputError` for a malformed endpoint and `IoError` for one in use.
  ValueSocket(const ValueSocketOptions& options, std::function<void(std::string_view)> receive);
  ~ValueSocket();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ringstream
