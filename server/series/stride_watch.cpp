#include "server/series/stride_watch.hpp"

namespace ringstream {

void StrideWatch::note(std::uint64_t number) {
  constexpr std::size_t convincing_rounds = 24;
  recent_.push_back(number);
  if (recent_.size() <= links_) return;
  const std::uint64_t stride = number - recent_.front();
  recent_.pop_front();
  repeats_ = stride == stride_ ? repeats_ + 1 : 1;
  stride_ = stride;
  if (repeats_ < convincing_rounds * links_) return;
  shared_among_ = stride > links_ ? std::optional(stride) : std::nullopt;
}

}  // namespace ringstream
