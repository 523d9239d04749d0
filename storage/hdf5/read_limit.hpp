#pragma once

#include <functional>
#include <string>

namespace ringstream::hdf5 {

/// While it lives, this thread opens only those input files that `allows`, whatever links or virtual datasets lead
/// to them, and reads no dataset that keeps its values in raw files.
class ReadLimit {
 public:
  explicit ReadLimit(std::function<bool(const std::string&)> allows) : allows_(std::move(allows)) { current = this; }
  ~ReadLimit() { current = nullptr; }
  ReadLimit(const ReadLimit&) = delete;
  ReadLimit& operator=(const ReadLimit&) = delete;

  [[nodiscard]] static bool in_force() { return current != nullptr; }
  [[nodiscard]] static bool forbids(const std::string& file) { return in_force() && !current->allows_(file); }

 private:
  static inline thread_local const ReadLimit* current = nullptr;

  std::function<bool(const std::string&)> allows_;
};

}  // namespace ringstream::hdf5
