#include "storage/frames/transformations.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "protocol/detector_pose.hpp"
#include "storage/hdf5/read.hpp"

namespace ringstream::frames {
namespace {

constexpr std::size_t longest_chain = 64;

std::optional<LabVector> vector_attribute(hdf5::Id field, const std::string& name) {
  return nonzero_vector(hdf5::read_numbers(hdf5::try_open_attribute(field, name)));
}

LabVector offset_of(hdf5::Id field, const std::string& path) {
  const auto offset = vector_attribute(field, "offset");
  if (!offset) return {};
  // Many writers leave `offset_units` out, and mean the field's own.
  const std::string unit =
      hdf5::text_attribute(field, "offset_units").value_or(hdf5::text_attribute(field, "units").value_or(""));
  const auto size = unit_size(Quantity::length, unit);
  if (!size) throw InputError("the offset of {} has no unit of length", path);
  return moved({}, *offset, *size);
}

/// Nothing for an axis that only names a direction.
std::optional<Transformation> read_transformation(const MetadataFields& fields, const std::string& path,
                                                  const AssumedUnit& length_unit) {
  const hdf5::Handle field = fields.open(path);
  const std::string unit = hdf5::text_attribute(field, "units").value_or("");
  const std::string type = hdf5::text_attribute(field, "transformation_type").value_or("");
  const bool rotates = type == "rotation" || (type.empty() && unit_size(Quantity::angle, unit));
  if (!rotates && type != "translation" && !unit_size(Quantity::length, unit)) return std::nullopt;

  const auto amount = rotates ? fields.readings(Quantity::angle, assumed_angle_unit, {path})
                              : fields.readings(Quantity::length, length_unit, {path});
  if (!amount) throw InputError("{} moves the detector, and has no value with a known unit", path);
  const auto vector = vector_attribute(field, "vector");
  const bool rests = !amount->vary() && amount->at(0) == 0;
  if (rotates && !vector && !rests) throw InputError("{} rotates the detector, and has no vector for its axis", path);
  return Transformation{.path = path,
                        .rotates = rotates && vector,
                        .vector = vector.value_or(LabVector{}),
                        .offset = offset_of(field, path),
                        .amount = *amount};
}

std::vector<Transformation> read_chain(const MetadataFields& fields, std::string group, std::string next,
                                       const AssumedUnit& length_unit) {
  std::vector<Transformation> steps;
  for (std::size_t count = 0; !next.empty() && next != "."; ++count) {
    if (count == longest_chain) throw InputError("the detector's depends_on leads in a circle through {}", next);
    std::string path = std::filesystem::path(hdf5::join_path(group, next)).lexically_normal();
    // Some writers forget the slash at the start.
    if (!fields.open(path).valid() && fields.open("/" + next).valid()) path = "/" + next;
    const hdf5::Handle field = fields.open(path);
    if (!hdf5::is_dataset(field)) throw InputError("the detector depends on {}, which cannot be read", path);
    if (auto step = read_transformation(fields, path, length_unit)) steps.push_back(*std::move(step));
    group = hdf5::parent_path(path);
    next = hdf5::text_attribute(field, "depends_on").value_or("");
  }
  return steps;
}

/// DECTRIS's turns pixels that run along x and y into the laboratory, by half a turn for an upright detector.
bool is_dectris_orientation(const Transformation& step) {
  return step.rotates && step.path.ends_with("/geometry/orientation");
}

}  // namespace

DetectorChain::DetectorChain(const MetadataFields& fields, const std::string& module, const AssumedUnit& length_unit) {
  const std::string fast_path = module + "/fast_pixel_direction";
  const hdf5::Handle fast = module.empty() ? hdf5::Handle() : fields.open(fast_path);
  const auto along_row = vector_attribute(fast, "vector");
  const auto along_column = vector_attribute(fields.open(module + "/slow_pixel_direction"), "vector");
  if (along_row && along_column) {
    start_ = {.corner = offset_of(fast, fast_path),
              .fast = moved({}, *along_row, 1 / length_of(*along_row)),
              .slow = moved({}, *along_column, 1 / length_of(*along_column))};
    starts_at_corner_ = true;
    steps_ = read_chain(fields, module, hdf5::text_attribute(fast, "depends_on").value_or(""), length_unit);
    if (!steps_.empty()) return;
  }
  steps_ = read_chain(fields, fields.context().detector, fields.text({"depends_on"}), length_unit);
  if (std::ranges::any_of(steps_, is_dectris_orientation)) {
    // Its module repeats the outcome in the laboratory's coordinates, but without the arm.
    start_ = {.fast = {1, 0, 0}, .slow = {0, 1, 0}};
    starts_at_corner_ = true;
  } else if (start_.corner[2] != 0) {
    steps_.clear();
  }
}

bool DetectorChain::varies() const {
  return std::ranges::any_of(steps_, [](const Transformation& step) { return step.amount.vary(); });
}

bool DetectorChain::has_arm() const {
  return std::ranges::any_of(steps_, [](const Transformation& step) {
    const bool tilts = step.rotates && (step.vector[0] != 0 || step.vector[1] != 0);
    return tilts && !is_dectris_orientation(step) && (step.amount.vary() || step.amount.at(0) != 0);
  });
}

DetectorChain::Travel DetectorChain::travel(std::uint64_t frame) const {
  Travel travel;
  const auto add = [&](const LabVector& shift) {
    travel.along_beam += shift[2];
    travel.sideways |= shift[0] != 0 || shift[1] != 0;
  };
  add(start_.corner);
  for (const Transformation& step : steps_) {
    add(moved(step.offset, step.vector, step.rotates ? 0 : step.amount.at(frame)));
  }
  return travel;
}

/// `stretch` multiplies the x, y and z of every translation.
DetectorPose DetectorChain::follow(std::uint64_t frame, DetectorPose pose, const LabVector& stretch) const {
  const auto shift = [&](const LabVector& by) {
    for (std::size_t axis = 0; axis < by.size(); ++axis) pose.corner[axis] += by[axis] * stretch[axis];
  };
  shift(start_.corner);
  for (const Transformation& step : steps_) {
    if (step.rotates) pose = rotated(pose, step.vector, step.amount.at(frame));
    shift(moved(step.offset, step.vector, step.rotates ? 0 : step.amount.at(frame)));
  }
  return pose;
}

/// Older DECTRIS firmware negates the distance, which would put the detector upstream with its back to the sample.
DetectorPose DetectorChain::follow_downstream(std::uint64_t frame, const DetectorPose& start, LabVector stretch) const {
  const DetectorPose pose = follow(frame, start, stretch);
  if (travel(frame).along_beam >= 0 || signed_distance_of(pose) >= 0) return pose;
  stretch[2] = -stretch[2];
  return follow(frame, start, stretch);
}

void DetectorChain::place(std::uint64_t frame, SeriesHeader& header) const {
  for (const Transformation& step : steps_) {
    if (std::isfinite(step.amount.at(frame))) continue;
    header.geometry_error = fmt::format("{} moves the detector, and has no value for the frame", step.path);
    return;
  }
  const auto [along_beam, sideways] = travel(frame);
  if (starts_at_corner_ && sideways && (along_beam != 0 || has_arm())) {
    return set_pose(header, follow_downstream(frame, {.fast = start_.fast, .slow = start_.slow}, {1, 1, 1}));
  }
  place_beam_centre(frame, header);
  if (sideways && has_arm()) {
    header.geometry_error = "the detector is both tilted and moved sideways, and no module says where its pixels are";
  }
}

void DetectorChain::place_beam_centre(std::uint64_t frame, SeriesHeader& header) const {
  const double along_beam = std::abs(travel(frame).along_beam);
  // Without a module the chain may be of motors whose zero is anywhere.
  const bool stated_wins = header.distance > 0 && (along_beam == 0 || !starts_at_corner_);
  const double distance = stated_wins ? *header.distance : along_beam;
  if (distance == 0) return;

  DetectorPose start{.fast = start_.fast, .slow = start_.slow};
  const auto to_centre = way_to_beam_centre(header, start);
  start.corner = moved({0, 0, along_beam == 0 ? distance : 0}, to_centre.value_or(LabVector{}), -1);
  // The beam centre already accounts for what moves the detector sideways.
  set_pose(header, follow_downstream(frame, start, {0, 0, along_beam == 0 ? 0 : distance / along_beam}));
  if (to_centre) return;
  header.pose.reset();
  header.beam_column = header.beam_row = std::nullopt;
}

}  // namespace ringstream::frames
