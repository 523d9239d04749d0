#pragma once

#include <stop_token>
#include <utility>

#include "core/errors.hpp"

namespace ringstream {

/// Work was given up because a stop was requested.
class Interrupted : public Error {
 public:
  Interrupted() : Error("interrupted") {}
};

/// While it lives, a stop makes the loops that this thread runs on any `ThreadPool` throw `Interrupted`. That ends
/// the building of a plan, whichever pool it has reached.
class StopScope {
 public:
  /// Null means that nothing stops them.
  explicit StopScope(const std::stop_token* stop) : outer_(std::exchange(innermost(), stop)) {}
  ~StopScope() { innermost() = outer_; }
  StopScope(const StopScope&) = delete;
  StopScope& operator=(const StopScope&) = delete;

  static const std::stop_token* current() { return innermost(); }

  /// For long loops of one thread.
  static void check() {
    if (current() != nullptr && current()->stop_requested()) throw Interrupted();
  }

 private:
  static const std::stop_token*& innermost() {
    thread_local const std::stop_token* stop = nullptr;
    return stop;
  }

  const std::stop_token* outer_;
};

}  // namespace ringstream
