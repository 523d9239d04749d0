#include "pipeline/stages/uncorrected_frames.hpp"

#include <algorithm>
#include <iterator>

#include "pipeline/hooks.hpp"

namespace ringstream::stages {

void UncorrectedFrames::note(std::span<const FrameInfo> frames, bool uncorrected) {
  correcting_ = true;
  if (!uncorrected) return;
  for (const FrameInfo& frame : frames) {
    const auto after = last_by_first_.upper_bound(frame.number);
    if (after != last_by_first_.begin() && frame.number - 1 <= std::prev(after)->second) {
      std::uint64_t& last = std::prev(after)->second;
      last = std::max(last, frame.number);
    } else {
      last_by_first_.emplace(frame.number, frame.number);
    }
  }
}

void UncorrectedFrames::mark(Patterns& patterns) const {
  if (!correcting_) return;
  const auto firsts = std::ranges::find(patterns.arrays, "frame", &Array::name);
  const auto lasts = std::ranges::find(patterns.arrays, "last_frame", &Array::name);
  const std::span first = firsts->data.as<const std::uint64_t>();
  const std::span last = (lasts == patterns.arrays.end() ? firsts : lasts)->data.as<const std::uint64_t>();
  std::vector<std::uint8_t> flags(first.size());
  for (std::size_t row = 0; row < flags.size(); ++row) {
    const auto after = last_by_first_.upper_bound(last[row]);
    flags[row] = after != last_by_first_.begin() && std::prev(after)->second >= first[row] ? 1 : 0;
  }
  patterns.arrays.push_back({std::string(uncorrected_array),
                             DataType::uint8,
                             {flags.size()},
                             {"frame"},
                             "",
                             Buffer::copy_of<std::uint8_t>(flags)});
}

}  // namespace ringstream::stages
