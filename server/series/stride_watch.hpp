#pragma once

#include <cstdint>
#include <deque>
#include <optional>

namespace ringstream {

/// Tells from the frame numbers whether the source has another consumer. A PUSH socket deals its messages in turn,
/// so with L of its K connections ours, each number is exactly K above the one L frames before it. Losses and
/// shedding come in runs or at random, and keep no such stride. Series too short for a stride are torn instead: one
/// after the other lacks messages, and in many that is the start or the end, which neither an abort nor shedding takes.
class StrideWatch {
 public:
  explicit StrideWatch(std::size_t links) : links_(links) {}

  /// What earlier series showed is kept, so that short series add up.
  void begin_series(bool has_start, std::optional<std::uint64_t> expected);
  void end_series(bool has_end);
  /// Numbers rise within a series.
  void note(std::uint64_t number);
  /// The source's connections, ours included, for as long as it seems to have others.
  [[nodiscard]] std::optional<std::uint64_t> shared_among() const { return shared_among_; }
  [[nodiscard]] bool shared() const { return shared_among_ || tears_series_; }

 private:
  const std::size_t links_;
  std::deque<std::uint64_t> recent_;
  std::uint64_t stride_ = 0;
  std::size_t repeats_ = 0;
  std::optional<std::uint64_t> shared_among_;

  bool has_start_ = false;
  std::uint64_t expected_ = 0;
  std::uint64_t frames_ = 0;
  // Series in a row.
  std::size_t whole_ = 0;
  std::size_t torn_ = 0;
  /// Of the torn ones.
  std::size_t without_start_or_end_ = 0;
  bool tears_series_ = false;
};

}  // namespace ringstream
