#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "storage/frames/file_masks.hpp"
#include "storage/frames/frame_file.hpp"

namespace ringstream::frames {

/// What a file says of its pixels that a plan cannot hold, and that is therefore applied as each frame is read: masks
/// that change from frame to frame, and NXmx's offset and scaling factor.
class FrameCorrections {
 public:
  /// Reads all masks. If the frames are scaled, the header is made to describe them afterwards. Throws `InputError`.
  FrameCorrections(const MetadataFields& fields, SeriesHeader& header);

  /// The frame as it is if there is nothing to do. This object must outlive the result.
  [[nodiscard]] StoredFrame applied_to(StoredFrame stored, std::uint64_t frame, std::size_t channel) const;

 private:
  [[nodiscard]] bool scales() const { return offset_ || factor_; }
  [[nodiscard]] Mask mask_of(Shape shape, std::uint64_t frame, std::size_t channel) const;
  void scale(const FrameFormat& format, Bytes pixels, std::uint64_t frame, std::size_t channel,
             std::span<std::byte> into) const;
  [[nodiscard]] bool is_valid(double count) const;

  /// For each channel.
  std::vector<std::vector<MaskField>> masks_;
  std::optional<PixelField> offset_;
  std::optional<PixelField> factor_;
  /// Of the counts as they are stored.
  double smallest_valid_;
  double largest_valid_;
};

}  // namespace ringstream::frames
