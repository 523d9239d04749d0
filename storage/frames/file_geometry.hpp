#pragma once

#include <optional>
#include <string>
#include <vector>

#include "storage/frames/transformations.hpp"

namespace ringstream::frames {

/// The wavelength and the detector's place as a file states them. Either may change from frame to frame.
class FileGeometry {
 public:
  explicit FileGeometry(const MetadataFields& fields);

  [[nodiscard]] bool wavelength_varies() const { return wavelength_.vary(); }
  [[nodiscard]] bool detector_moves() const;
  /// Replaces the wavelength and all of the geometry in `header` by that frame's.
  void describe(std::uint64_t frame, SeriesHeader& header) const;

 private:
  void read_chain(const MetadataFields& fields, const AssumedUnit& length_unit);
  void read_arm(const MetadataFields& fields);
  void describe_stated(std::uint64_t frame, SeriesHeader& header) const;
  void warn_of_other_beam_centre(const MetadataFields& fields) const;

  Readings wavelength_;
  std::optional<double> pixel_width_;
  std::optional<double> pixel_height_;
  Readings distance_;
  Readings beam_column_;
  Readings beam_row_;

  std::optional<DetectorChain> chain_;
  /// Older DECTRIS masters have these in place of a chain.
  std::vector<double> orientation_;
  std::vector<double> translation_;
  /// A two-theta that the chain does not include.
  Readings arm_{{0.0}};
  std::optional<LabVector> arm_axis_;
  std::string error_;
};

}  // namespace ringstream::frames
