#pragma once

#include <cstdint>
#include <deque>
#include <optional>

namespace ringstream {

/// Tells from the frame numbers whether the source has another consumer. A PUSH socket deals its messages in turn,
/// so with L of its K connections ours, each number is exactly K above the one L frames before it. Losses and
/// shedding come in runs or at random, and keep no such stride.
class StrideWatch {
 public:
  explicit StrideWatch(std::size_t links) : links_(links) {}

  /// What earlier series showed is kept, so that short series add up.
  void begin_series() { recent_.clear(); }
  /// Numbers rise within a series.
  void note(std::uint64_t number);
  /// The source's connections, ours included, for as long as it seems to have others.
  [[nodiscard]] std::optional<std::uint64_t> shared_among() const { return shared_among_; }

 private:
  const std::size_t links_;
  std::deque<std::uint64_t> recent_;
  std::uint64_t stride_ = 0;
  std::size_t repeats_ = 0;
  std::optional<std::uint64_t> shared_among_;
};

}  // namespace ringstream
