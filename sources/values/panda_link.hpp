#pragma once

#include <functional>
#include <string>
#include <thread>

#include "http/instruments.hpp"
#include "sources/values/panda_stream.hpp"

namespace ringstream::panda {

inline constexpr std::string_view scheme = "panda://";

/// Reads a PandABox's data port on a thread of its own, and connects again whenever that ends. It never arms the box,
/// which serves any number of readers alike.
class Link {
 public:
  /// `address` is "panda://HOST[:PORT]". Throws `InputError` if it is not.
  Link(const std::string& address, bool raw, prometheus::Registry& registry, std::function<void(const Event&)> receive);

 private:
  std::jthread thread_;
};

}  // namespace ringstream::panda
