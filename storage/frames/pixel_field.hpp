#pragma once

#include <memory>
#include <string>
#include <vector>

#include "storage/frames/layout.hpp"

namespace ringstream::frames {

/// A dataset that says something of the pixels, such as a mask. It has a number for each pixel or one for all, and
/// that once, for each channel or for each frame. Thread-safe.
class PixelField {
 public:
  /// Throws `InputError` if it cannot be opened or has another shape.
  PixelField(const FileContext& context, const std::string& path);

  [[nodiscard]] bool has_each_pixel() const { return numbers_ > 1; }
  [[nodiscard]] bool has_each_frame() const { return frame_step_ > 0; }
  /// A number for each pixel, or one. `unmapped` stands where a virtual dataset has none. Throws `MissingData`.
  [[nodiscard]] std::vector<double> read(std::uint64_t frame, std::size_t channel, double unmapped) const;

 private:
  std::shared_ptr<hdf5::SourceTracer> tracer_;
  std::shared_ptr<hdf5::SourceTracer::Node> node_;
  std::size_t numbers_ = 1;
  /// From one frame or channel to the next, in multiples of `numbers_`.
  std::uint64_t frame_step_ = 0;
  std::uint64_t channel_step_ = 0;
};

}  // namespace ringstream::frames
