#pragma once

#include <deque>
#include <span>

#include "protocol/series_header.hpp"

namespace ringstream {

/// What earlier headers and the detector's API have told of its bad pixels, for the series that bring no mask. The
/// newest word holds, and another serial number makes it forget all. For one thread at a time.
class KnownMasks {
 public:
  void learn(const SeriesHeader& header);
  /// A detector's `roi_mode`. Two regions can have one shape, as 4M-L and 4M-R of a 9M do.
  void learn_region(const std::string& region, Shape shape);
  /// With the masks and the flags about them that it lacks. If it states no shape, they are of the last one stated.
  SeriesHeader completed(SeriesHeader header);

 private:
  void keep(const ChannelHeader& channel);
  void forget(std::string_view channel, Shape shape);
  std::shared_ptr<const Mask> mask_of(const std::string& channel, Shape shape);

  std::string serial_number_;
  /// The last one that was not the whole detector.
  std::string region_;
  std::optional<Shape> shape_;
  std::optional<bool> mask_applied_;
  std::optional<bool> mask_to_zero_;
  /// For a header that names none.
  std::vector<std::string> channel_names_;
  /// The newest first; one for each channel and shape.
  std::deque<ChannelHeader> masks_;
};

/// A pixel of a difference is bad if it is bad in either threshold. The masks have one shape.
std::shared_ptr<const Mask> mask_of_difference(std::span<const std::shared_ptr<const Mask>> thresholds);

}  // namespace ringstream
