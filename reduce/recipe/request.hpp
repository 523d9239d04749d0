#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/image.hpp"
#include "reduce/engine/plan.hpp"
#include "reduce/geometry/absorption.hpp"
#include "reduce/geometry/binning.hpp"

namespace ringstream {

/// An image of the user's, which may be absent.
template <typename T>
struct UserImage {
  /// Names it in messages: "the flat field flat.edf".
  std::string origin;
  std::shared_ptr<const Image<T>> image;
  /// The setting that names it, as a `SettingError` has it.
  std::string field;

  explicit operator bool() const { return image != nullptr; }
  friend bool operator==(const UserImage& a, const UserImage& b) {
    return a.image == b.image || (a.image && b.image && *a.image == *b.image);
  }
};

/// What each pixel's count is corrected by, the same in every frame.
struct Corrections {
  bool solid_angle = true;
  /// In steradians, as pyFAI's `MultiGeometry` has it, and not relative to a pixel at the PONI.
  bool absolute_solid_angle = false;
  std::optional<double> polarization;
  /// In degrees.
  double polarization_offset = 0;
  double normalization = 1;
  UserImage<float> flat;
  UserImage<float> dark;
  Absorption absorption;

  friend bool operator==(const Corrections&, const Corrections&) = default;
};

/// All that a reduction depends on, so that nothing outside its own file has to know its kind.
struct ReductionNeeds {
  /// False if it is made from other products alone.
  bool pixels = true;
  /// The other reductions that it reads.
  std::vector<std::string> products;
  /// The radial units in which it must know where the pixels lie.
  std::vector<std::string> units;
  /// It still has results where nothing tells that.
  bool geometry_is_optional = false;
  /// The beamline values that it divides by, and those that it reads otherwise.
  std::vector<std::string> monitors;
  std::vector<std::string> values;
  /// The `monitors` in each formula. Where a value has the formula's whole text for its name, they are not needed.
  std::map<std::string, std::vector<std::string>> monitor_formulas;
  bool exposure = false;
  /// Its intensities are not corrected for polarization.
  bool unpolarized = false;
  /// How long it may keep a batch from the engine. Zero unless it runs before that.
  std::chrono::duration<double> wait_before_engine{};
  UserImage<float> flat;
  UserImage<float> dark;
  UserImage<std::uint32_t> labels;
  std::string background_text;
};

/// What a reduction of one kind computes: see products/product.hpp.
class Product;

struct Reduction {
  std::string name;
  /// Empty means the first in each message.
  std::string channel;
  std::shared_ptr<const Product> product;
  ReductionNeeds needs;
  /// Its table of settings with the defaults filled in.
  std::string settings_json;
  /// With several detectors, what the sinks know it as: "radial_NAME". Empty if that is its `name`.
  std::string output;
  /// It is one detector's sums for a merged reduction, and goes to nothing else.
  bool is_share = false;

  [[nodiscard]] const std::string& output_name() const { return output.empty() ? name : output; }
  /// Whether it is a function of the user's, which no settings describe.
  [[nodiscard]] bool is_operator() const { return settings_json.empty(); }
};

/// What holds where a header contradicts the calibration.
enum class Trust : std::uint8_t { unstated, calibration, header_wavelength };

/// What a negative integer is, whatever the file and the detector's model say.
enum class NegativePixels : std::uint8_t { unstated, flags, data };

/// See reduce/motion/motion.hpp.
struct Motion;

struct ReductionRequest {
  /// Its name, if it is one of several.
  std::string detector;
  /// If absent, each series' header gives it.
  std::optional<Geometry> geometry;
  /// Or that of the goniometer's file.
  std::string poni_text;
  /// In metres, if the user gave one. It holds over every header's, and `geometry` has it too.
  std::optional<double> wavelength;
  /// Null unless there is a goniometer, or the wavelength is a beamline value.
  std::shared_ptr<const Motion> motion;
  /// Where the calibration's detector file has a flat and a dark of its own; empty if it has none.
  std::string detector_flat;
  std::string detector_dark;
  /// All the user's masks together, not yet flipped.
  UserImage<std::uint8_t> mask;
  /// The mask and label images describe the frame upside down.
  bool flip_rows = false;
  /// So does the calibration.
  bool flip_calibration = false;
  /// The user has said that the mask is the right way up, whatever it looks like.
  bool mask_is_upright = false;
  Trust trust = Trust::unstated;
  NegativePixels negative_pixels = NegativePixels::unstated;
  /// In each frame, the pixels beyond these are left out.
  std::optional<std::uint32_t> mask_above;
  std::optional<double> mask_below;
  /// Never empty. Names are unique, and a channel's statistics have one cut.
  std::vector<Reduction> reductions;
  /// Settings that give this request again.
  std::string settings_json;
  /// The settings that came with the calibration, as a JSON object. All others win over them.
  std::string poni_settings_json = "{}";
};

/// Whether any reduction needs to know where the pixels lie.
bool needs_geometry(const ReductionRequest& request);
/// Whether any has no results without that.
bool fails_without_geometry(const ReductionRequest& request);
/// Whether beamline values give these for each frame, so that what a header says of them does not count.
bool values_give_place(const ReductionRequest& request);
bool values_give_wavelength(const ReductionRequest& request);

/// `ReductionNeeds::monitor_formulas` of all reductions.
std::map<std::string, std::vector<std::string>> monitor_formulas(const ReductionRequest& request);

struct ImageShape {
  std::string origin;
  Shape shape;
  std::string field;
};

/// The shapes of the request's masks, flats, darks and label images, each of which a frame must have.
std::vector<ImageShape> image_shapes(const ReductionRequest& request);

}  // namespace ringstream
