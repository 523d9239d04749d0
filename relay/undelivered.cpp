#include "relay/undelivered.hpp"

#include <fmt/format.h>

#include "protocol/stream_label.hpp"

namespace ringstream {
namespace {

/// Messages in a row that one phrase describes.
struct MessageRun {
  StreamLabel first;
  std::uint64_t count = 1;

  [[nodiscard]] bool continues_with(const StreamLabel& next) const {
    if (next.kind != first.kind || next.series != first.series) return false;
    if (next.kind == StreamLabel::Kind::other) return true;
    return next.kind == StreamLabel::Kind::image && first.frame && next.frame == *first.frame + count;
  }

  [[nodiscard]] std::string phrase() const {
    if (first.kind == StreamLabel::Kind::start) return "the start";
    if (first.kind == StreamLabel::Kind::end) return "the end";
    if (first.kind == StreamLabel::Kind::other) return fmt::format("{} unrecognised", count);
    if (!first.frame) return "an image without a number";
    return count == 1 ? fmt::format("frame {}", *first.frame)
                      : fmt::format("frames {} to {}", *first.frame, *first.frame + count - 1);
  }
};

}  // namespace

std::vector<std::string> describe_messages(std::span<const SharedMessage> messages) {
  std::vector<MessageRun> runs;
  for (const SharedMessage& message : messages) {
    const StreamLabel label = label_of(message->parts.front());
    if (!runs.empty() && runs.back().continues_with(label)) {
      ++runs.back().count;
    } else {
      runs.push_back({label});
    }
  }
  std::vector<std::string> lines;
  std::optional<std::uint64_t> series;
  for (const MessageRun& run : runs) {
    if (lines.empty() || (run.first.series && run.first.series != series)) {
      series = run.first.series;
      lines.push_back((series ? fmt::format("series {}: ", *series) : "no series: ") + run.phrase());
    } else {
      lines.back() += ", " + run.phrase();
    }
  }
  return lines;
}

}  // namespace ringstream
