#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "pipeline/frame.hpp"

namespace ringstream {

/// A start as it came from one of the source's links.
struct IncomingStart {
  SeriesId series;
  SeriesHeader header;
};

/// An image as it came from one of the source's links.
struct IncomingImage {
  SeriesId series;
  std::size_t link = 0;
  /// Of its `info` only the number is known yet.
  Frame frame;
  std::optional<Ticks> start;
  std::optional<Ticks> exposure;
  /// Why it cannot be used, as a `LostFrame::reason`; empty if it can.
  std::string_view fault;
};

/// For a series without a start: it names the channels, so that each can be given its mask.
std::shared_ptr<SeriesHeader> header_from_image(const IncomingImage& image);

/// Gives the images of one series what only its header can tell: their times in seconds, and their default channel.
class FrameCompleter {
 public:
  /// `ticks_per_second` is for times that do not state their clock's rate.
  FrameCompleter(std::shared_ptr<const SeriesHeader> header, double ticks_per_second)
      : header_(std::move(header)), ticks_per_second_(ticks_per_second) {}

  /// Takes images in order. Sets the fault of one that lacks the default channel.
  void complete(IncomingImage& image);

 private:
  [[nodiscard]] double seconds_of(const Ticks& ticks, const Ticks& origin = {}) const;

  std::shared_ptr<const SeriesHeader> header_;
  double ticks_per_second_;
  std::optional<Ticks> time_origin_;
};

}  // namespace ringstream
