#include "storage/frames/frame_corrections.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "storage/frames/file_header.hpp"
#include "storage/frames/stored_frame.hpp"

namespace ringstream::frames {
namespace {

/// Nothing if there is no such field, or if it changes no pixel.
std::optional<PixelField> find_scaling(const FileContext& context, std::initializer_list<const char*> endings,
                                       double neutral) {
  const Layout& layout = context.layout;
  const std::string frames = layout.path == layout.group ? layout.group + "/data" : layout.path;
  for (const char* ending : endings) {
    if (!hdf5::has_link(context.file, frames + ending)) continue;
    PixelField field(context, frames + ending);
    const bool is_neutral = !field.has_each_pixel() && !field.has_each_frame() && layout.channels.size() == 1 &&
                            field.read(0, 0, neutral).front() == neutral;
    if (!is_neutral) return field;
  }
  return std::nullopt;
}

/// Reads the frame and decodes it into `pixels`, and returns the format that these then have.
FrameFormat read_decoded(const StoredFrame& stored, std::span<std::byte> pixels) {
  if (stored.format.codec == Codec::raw && stored.size == pixels.size()) return stored.read(pixels);
  const Buffer chunk = Buffer::allocate(stored.size);
  const FrameFormat format = stored.read(chunk.bytes());
  if (const ChunkFault fault = decode_chunk(format, chunk.bytes(), pixels); fault != ChunkFault::none) {
    throw MissingFrame(MissingFrame::Reason::unreadable, std::string(describe(fault)));
  }
  return {format.shape, format.type, Codec::raw};
}

void mark_masked(const Mask& mask, DataType type, std::span<std::byte> pixels) {
  visit_type(type, [&]<typename Pixel>(Pixel /*zero*/) {
    constexpr auto flag = flag_value<Pixel>();
    for (std::size_t pixel = 0; pixel < mask.values.size(); ++pixel) {
      if (mask.values[pixel] != 0) std::memcpy(&pixels[pixel * sizeof flag], &flag, sizeof flag);
    }
  });
}

}  // namespace

FrameCorrections::FrameCorrections(const MetadataFields& fields, SeriesHeader& header)
    : masks_(read_masks(fields, header)),
      offset_(find_scaling(fields.context(), {"_offset"}, 0)),
      factor_(find_scaling(fields.context(), {"_scaling_factor", "_scale_factor"}, 1)),
      smallest_valid_(header.underload.value_or(is_by_dectris(header) ? 0 : std::numeric_limits<double>::lowest())),
      largest_valid_(header.saturation ? *header.saturation : std::numeric_limits<double>::max()) {
  if (!scales()) return;
  if (header.bit_depth) largest_valid_ = std::min(largest_valid_, std::exp2(*header.bit_depth) - 3);
  header.pixel_type = DataType::float32;
  header.underload = std::numeric_limits<float>::lowest();
  header.saturation.reset();
  header.bit_depth.reset();
}

bool FrameCorrections::is_valid(double count) const {
  // As floats, the markers of 32 bits both round to 2^32.
  return count >= smallest_valid_ && count <= largest_valid_ && count != 0x1p32;
}

Mask FrameCorrections::mask_of(Shape shape, std::uint64_t frame, std::size_t channel) const {
  Mask mask(shape);
  for (const MaskField& field : masks_[channel]) field.add_to(mask, frame, channel);
  return mask;
}

void FrameCorrections::scale(const FrameFormat& format, Bytes pixels, std::uint64_t frame, std::size_t channel,
                             std::span<std::byte> into) const {
  constexpr double unknown = std::numeric_limits<double>::quiet_NaN();
  const std::vector<double> offsets = offset_ ? offset_->read(frame, channel, unknown) : std::vector{0.0};
  const std::vector<double> factors = factor_ ? factor_->read(frame, channel, unknown) : std::vector{1.0};
  visit_type(format.type, [&](auto stored) {
    for (std::size_t pixel = 0; pixel < format.shape.pixels(); ++pixel) {
      std::memcpy(&stored, &pixels[pixel * sizeof stored], sizeof stored);
      const auto count = static_cast<double>(stored);
      const double value = (count + offsets[offsets.size() > 1 ? pixel : 0]) * factors[factors.size() > 1 ? pixel : 0];
      const float scaled = is_flag(stored) || !is_valid(count) ? flag_value<float>() : static_cast<float>(value);
      std::memcpy(&into[pixel * sizeof scaled], &scaled, sizeof scaled);
    }
  });
}

StoredFrame FrameCorrections::applied_to(StoredFrame stored, std::uint64_t frame, std::size_t channel) const {
  if (!scales() && masks_[channel].empty()) return stored;
  const FrameFormat raw{stored.format.shape, scales() ? DataType::float32 : stored.format.type, Codec::raw};
  const bool best_in_order = stored.best_in_order;
  auto read = [this, stored = std::move(stored), raw, frame, channel](std::span<std::byte> into) {
    FrameFormat format = raw;
    if (scales()) {
      const Buffer counts = Buffer::allocate(stored.format.frame_bytes());
      scale(read_decoded(stored, counts.bytes()), counts.bytes(), frame, channel, into);
    } else {
      format = read_decoded(stored, into);
    }
    if (!masks_[channel].empty()) mark_masked(mask_of(raw.shape, frame, channel), format.type, into);
    return format;
  };
  return {.format = raw, .size = raw.frame_bytes(), .read = std::move(read), .best_in_order = best_in_order};
}

}  // namespace ringstream::frames
