#pragma once

#include <cstdint>
#include <map>
#include <span>

#include "reduce/recipe/recipe.hpp"

namespace ringstream::stages {

/// The frames of one series that lack the correction which a batch hook was to make.
class UncorrectedFrames {
 public:
  void note(std::span<const FrameInfo> frames, bool uncorrected);
  /// Once any frame was noted, adds the array `uncorrected`: 1 for such a frame, and for a sum that lacks one.
  void mark(Patterns& patterns) const;

 private:
  bool correcting_ = false;
  /// Runs of consecutive frames, since a series may never end.
  std::map<std::uint64_t, std::uint64_t> last_by_first_;
};

}  // namespace ringstream::stages
