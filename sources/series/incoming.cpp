#include "sources/series/incoming.hpp"

#include <algorithm>
#include <limits>

namespace ringstream {
namespace {

/// The default channel is the first that the start names, whose mask is used. An image's map may have any order. False
/// if the image lacks it, and another channel would pass for it.
bool put_default_channel_first(std::vector<ChannelImage>& channels, const SeriesHeader& header) {
  if (channels.empty() || header.channels.empty()) return true;
  const ChannelHeader& wanted = header.channels.front();
  if (wanted.name.empty() || channels.front().channel.empty()) return true;
  const auto found = std::ranges::find(channels, wanted.name, &ChannelImage::channel);
  if (found == channels.end()) return header.channels.size() == 1 && !wanted.mask;
  std::rotate(channels.begin(), found, std::next(found));
  return true;
}

}  // namespace

std::shared_ptr<SeriesHeader> header_from_image(const IncomingImage& image) {
  auto header = std::make_shared<SeriesHeader>();
  for (const ChannelImage& channel : image.frame.channels) {
    if (!channel.channel.empty()) header->channels.push_back({.name = channel.channel});
  }
  // A nameless one at the end rules out no other.
  header->channels.emplace_back();
  return header;
}

double FrameCompleter::seconds_of(const Ticks& ticks, const Ticks& origin) const {
  const auto rate = [this](const Ticks& reading) {
    return reading.per_second == 0 ? ticks_per_second_ : static_cast<double>(reading.per_second);
  };
  if (origin.count != 0 && origin.per_second != ticks.per_second) {
    return static_cast<double>(ticks.count) / rate(ticks) - static_cast<double>(origin.count) / rate(origin);
  }
  return static_cast<double>(static_cast<std::int64_t>(ticks.count - origin.count)) / rate(ticks);
}

void FrameCompleter::complete(IncomingImage& image) {
  if (!put_default_channel_first(image.frame.channels, *header_)) image.fault = "missing_channel";
  if (!image.fault.empty()) return;
  FrameInfo& info = image.frame.info;
  if (image.start) {
    if (!time_origin_) time_origin_ = image.start;
    info.time = seconds_of(*image.start, *time_origin_);
  }
  info.exposure = image.exposure ? seconds_of(*image.exposure)
                                 : header_->exposure.value_or(std::numeric_limits<double>::quiet_NaN());
}

}  // namespace ringstream
