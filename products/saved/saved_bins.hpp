#pragma once

#include <nlohmann/json.hpp>

#include <memory>
#include <optional>

#include "products/binning/moving_pixels.hpp"
#include "reduce/geometry/binning.hpp"
#include "reduce/recipe/bin_weights.hpp"
#include "storage/results/result_file.hpp"

namespace ringstream {

/// A JSON object of saved settings. Throws `InputError`, which names `where`, if the text is none.
nlohmann::json saved_settings(const std::string& text, const std::string& where);

/// The name that its settings have for a result: "radial" for "radial_saxs" of the detector saxs.
std::string reduction_of_output(const ResultEntry& entry, const std::string& output);

/// The splines and detector files that an entry's calibration named.
std::vector<DetectorFile> saved_detector_files(const ResultEntry& entry);

/// The bins of a saved pattern, cake, profile or map. The arguments must outlive it.
class SavedBins {
 public:
  /// Whether the output is one of those.
  static bool has_bins(const SavedOutput& output);

  SavedBins(const ResultFile& file, const ResultEntry& entry, const SavedOutput& saved);

  [[nodiscard]] std::size_t count() const;
  [[nodiscard]] bool is_sum() const { return !output.description.row_per_frame; }
  [[nodiscard]] bool has(std::string_view array) const { return find_array(output.description.layout, array); }
  /// Those in the file; null if it has none.
  [[nodiscard]] const std::shared_ptr<const BinWeights>& stored_weights() const { return stored_; }
  /// Those, or else ones that are rebuilt from the saved calibration and masks, which takes as long as a plan does.
  /// Throws `InputError` with the reason if that cannot be done.
  [[nodiscard]] std::shared_ptr<const BinWeights> weights() const;
  /// Rebuilt ones that have their moments of q. Null unless the bins are those that one fixed detector's pixels give.
  [[nodiscard]] std::shared_ptr<const BinWeights> weights_with_moments() const;
  /// If it `moves`: those of the detectors that are on no goniometer, at the calibration's wavelength. Null if there
  /// are none, or they cannot be rebuilt.
  [[nodiscard]] std::shared_ptr<const BinWeights> weights_at_rest() const;
  /// Of the first detector that is on a goniometer.
  [[nodiscard]] std::optional<MovingPixels> moving_pixels() const;

  const SavedOutput& output;
  /// Its settings.
  const nlohmann::json record;
  /// In a map these are q∥ and q⊥. In an energy scan `radial` is the axis at `wavelength`.
  std::optional<Axis> radial;
  std::optional<Axis> azimuthal;
  std::optional<double> wavelength;
  /// Each frame has a radial axis of its own.
  bool has_own_axes = false;
  /// A frame's weights are those of its own pose.
  bool moves = false;
  /// It was summed over frames that each had their own axis, which spreads each pixel further.
  bool was_aligned = false;

 private:
  struct Rebuilt;

  [[nodiscard]] Rebuilt rebuild(const ResultEntry& entry, const std::string& reduction, nlohmann::json table,
                                bool with_moments = false) const;
  [[nodiscard]] BinWeights rebuild_merged() const;
  void check_axes(const OutputDescription& rebuilt) const;

  const ResultFile& file_;
  const ResultEntry& entry_;
  std::shared_ptr<const BinWeights> stored_;
  mutable std::shared_ptr<const BinWeights> rebuilt_;
};

}  // namespace ringstream
