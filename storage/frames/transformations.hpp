#pragma once

#include <string>
#include <vector>

#include "protocol/series_header.hpp"
#include "storage/frames/metadata_fields.hpp"

namespace ringstream::frames {

/// One field of an NXtransformations group.
struct Transformation {
  std::string path;
  bool rotates = false;
  LabVector vector{};
  LabVector offset{};
  /// Radians, or the multiple of `vector` in metres.
  Readings amount;
};

/// The `depends_on` chain that leads from a detector's pixels to the sample.
class DetectorChain {
 public:
  /// Reads the chain of an NXdetector_module, or with an empty `module` the detector's own. Throws `InputError`.
  DetectorChain(const MetadataFields& fields, const std::string& module, const AssumedUnit& length_unit);

  /// Whether the file says nothing that the beam centre and the distance do not.
  [[nodiscard]] bool empty() const { return steps_.empty() && start_ == DetectorPose{}; }
  [[nodiscard]] bool varies() const;
  /// Whether it tilts the detector for some frame.
  [[nodiscard]] bool has_arm() const;

  /// Where the chain does not reach the first pixel, it starts from the header's beam centre and distance.
  void place(std::uint64_t frame, SeriesHeader& header) const;

 private:
  /// How far the translations lead, each along its own axes.
  struct Travel {
    double along_beam = 0;
    bool sideways = false;
  };

  [[nodiscard]] Travel travel(std::uint64_t frame) const;
  [[nodiscard]] DetectorPose follow(std::uint64_t frame, DetectorPose pose, const LabVector& stretch) const;
  [[nodiscard]] DetectorPose follow_downstream(std::uint64_t frame, const DetectorPose& start, LabVector stretch) const;
  void place_beam_centre(std::uint64_t frame, SeriesHeader& header) const;

  /// The one that carries the detector comes first.
  std::vector<Transformation> steps_;
  DetectorPose start_;
  /// Whether the first step moves the first pixel's corner, rather than a point that the file does not name.
  bool starts_at_corner_ = false;
};

}  // namespace ringstream::frames
