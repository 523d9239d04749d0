#pragma once

#include <cstdint>
#include <functional>
#include <thread>

namespace ringstream {

/// Gives freed memory back to the system while no frames come. The allocator keeps the most that each thread ever
/// needed, so without this the process would grow with every new peak, and keep a whole buffer after one overload.
class IdleTrimmer {
 public:
  /// `frames` is how many have arrived so far. It is called on a thread of this object.
  explicit IdleTrimmer(std::function<std::uint64_t()> frames);

 private:
  std::jthread thread_;
};

}  // namespace ringstream
