#include "sources/eiger/known_masks.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <functional>
#include <utility>

namespace ringstream {
namespace {

constexpr std::string_view difference_channel = "difference";

bool is_threshold_mask(const ChannelHeader& channel) { return channel.mask && channel.name.starts_with("threshold_"); }

std::string region_stated_by(const SeriesHeader& header) {
  const auto fields = nlohmann::json::parse(header.fields_json, nullptr, false);
  const auto region = fields.find("roi_mode");
  return region != fields.end() && region->is_string() ? region->get<std::string>() : "";
}

}  // namespace

std::shared_ptr<const Mask> mask_of_difference(std::span<const std::shared_ptr<const Mask>> thresholds) {
  auto united = std::make_shared<Mask>(*thresholds.front());
  for (const auto& mask : thresholds.subspan(1)) {
    std::ranges::transform(united->values, mask->values, united->values.begin(), std::bit_or<std::uint8_t>());
  }
  return united;
}

void KnownMasks::learn(const SeriesHeader& header) {
  if (!header.serial_number.empty()) {
    if (!serial_number_.empty() && serial_number_ != header.serial_number) *this = {};
    serial_number_ = header.serial_number;
  }
  learn_region(region_stated_by(header), header.shape.value_or(shape_.value_or(Shape{})));
  if (header.mask_applied) mask_applied_ = header.mask_applied;
  if (header.mask_to_zero) mask_to_zero_ = header.mask_to_zero;
  if (!header.channels.empty()) channel_names_.clear();
  for (const ChannelHeader& channel : header.channels) {
    channel_names_.push_back(channel.name);
    if (is_threshold_mask(channel)) forget(difference_channel, channel.mask->shape);
  }
  for (const ChannelHeader& channel : header.channels) {
    if (!channel.mask) continue;
    shape_ = channel.mask->shape;
    keep(channel);
  }
  if (header.shape) shape_ = header.shape;
}

void KnownMasks::learn_region(const std::string& region, Shape shape) {
  if (region.empty() || region == "disabled") return;
  const std::string before = std::exchange(region_, region);
  if (before.empty() || before == region) return;
  std::erase_if(masks_, [shape](const ChannelHeader& known) { return known.mask->shape == shape; });
}

void KnownMasks::forget(std::string_view channel, Shape shape) {
  std::erase_if(masks_,
                [&](const ChannelHeader& known) { return known.name == channel && known.mask->shape == shape; });
}

void KnownMasks::keep(const ChannelHeader& channel) {
  // Room for every channel of a 16M, with and without its region of interest.
  constexpr std::size_t most_bytes = std::size_t{256} << 20U;
  constexpr std::size_t most_masks = 64;
  forget(channel.name, channel.mask->shape);
  masks_.push_front(channel);
  std::size_t kept = 0;
  for (std::size_t bytes = 0; kept < std::min(masks_.size(), most_masks); ++kept) {
    bytes += masks_[kept].mask->values.size();
    if (bytes > most_bytes) break;
  }
  masks_.resize(kept);
}

std::shared_ptr<const Mask> KnownMasks::mask_of(const std::string& channel, Shape shape) {
  std::vector<std::shared_ptr<const Mask>> thresholds;
  for (const ChannelHeader& known : masks_) {
    if (known.mask->shape != shape) continue;
    if (known.name == channel) return known.mask;
    if (is_threshold_mask(known)) thresholds.push_back(known.mask);
  }
  if (channel != difference_channel || thresholds.size() < 2) return nullptr;
  // A header does not say which two of four thresholds are subtracted, so all count.
  auto united = mask_of_difference(thresholds);
  keep({.name = channel, .mask = united});
  return united;
}

SeriesHeader KnownMasks::completed(SeriesHeader header) {
  if (!header.serial_number.empty() && header.serial_number != serial_number_) return header;
  if (!header.mask_applied) header.mask_applied = mask_applied_;
  if (!header.mask_to_zero) header.mask_to_zero = mask_to_zero_;
  const std::optional<Shape> shape = header.shape ? header.shape : shape_;
  if (!shape || masks_.empty()) return header;

  if (header.channels.empty()) {
    for (const std::string& name : channel_names_) {
      if (!name.empty() || header.channels.empty()) header.channels.push_back({.name = name});
    }
    // The series may have others, which a channel without a name leaves open.
    header.channels.emplace_back();
  }
  for (ChannelHeader& channel : header.channels) {
    const bool stands_for_others = channel.name.empty() && &channel != &header.channels.front();
    if (!channel.mask && !stands_for_others) channel.mask = mask_of(channel.name, *shape);
  }
  return header;
}

}  // namespace ringstream
