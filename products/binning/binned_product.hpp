#pragma once

// What the kinds that sum pixels into bins have in common. They differ only in which pixels go to which bin.

#include "products/normalizing/noise.hpp"
#include "products/steps/finishing.hpp"

namespace ringstream {

/// Reads the settings that say which pixels go to which bin, and records them. Each function has the name of what it
/// reads.
struct AxesReader {
  void unit();
  /// "500x36" or [500, 36].
  void two_counts(std::string_view key, std::string_view expected);
  /// A table that chooses another unit than the top level's range is in does not inherit that range.
  void radial_range();
  /// The radial range, and whether the bins are logarithmic.
  void spacing();
  /// False if there are none.
  bool edges();
  void slices();
  void sector();
  /// For a window on the radial axis that has been read from `table`.
  void note_window(const SettingsTable& table, std::string_view key, const std::vector<double>& numbers);

  ProductSettings& settings;
  BinningRequest& binning;
  /// The unit of the radial range or edges in `binning`, if that is not the axis's own.
  std::string& window_unit;
};

/// Integrated, normalized, perhaps summed over frames, and less its background.
class BinnedProduct final : public Product {
 public:
  BinnedProduct(ProductSettings& settings, void (*read_axes)(AxesReader& read), bool reads_errors_and_sums = true);

  [[nodiscard]] CompiledProduct compile(const Reduction& reduction, GraphBuilder& graph) const override;
  void check(const Reduction& reduction, const ReductionRequest& request) const override;

 private:
  friend class MergedProduct;
  friend class SavedProduct;

  void read_errors_and_sums(ProductSettings& settings);

  BinningRequest binning_;
  std::string window_unit_;
  Statistic statistic_;
  Corrections corrections_;
  ErrorModel errors_ = ErrorModel::none;
  /// If set, the errors come from it and not from the engine.
  std::optional<DetectorNoise> noise_;
  bool sums_ = false;
  /// It is a detector's share in a merged reduction, and so gives `sum_variance` too.
  bool is_share_ = false;
  /// And its `share_covariance`.
  bool tells_covariance_ = false;
  FrameNormalization normalize_by_;
  Finishing finishing_;
};

/// A `ProductKind::read`.
template <void (*read_axes)(AxesReader&)>
std::shared_ptr<const Product> read_binned_product(ProductSettings& settings) {
  return std::make_shared<const BinnedProduct>(settings, read_axes);
}

/// A window's position in the axis's unit. Throws `InputError` if it has none there.
double window_position(double written, const std::string& written_unit, const std::string& axis_unit,
                       std::optional<double> wavelength);

/// With its window in the axis's unit. That takes the wavelength, which may come only with a series' header.
BinningRequest binning_in_axis_unit(BinningRequest binning, const std::string& window_unit,
                                    std::optional<double> wavelength);
/// In the order of a row's dimensions. Their edges go to `description`.
std::vector<Array> axes_of_binning(const Binning& bins, bool is_map, OutputDescription& description);

std::span<const SettingKey> correction_keys();
std::span<const SettingKey> filter_keys();
std::span<const SettingKey> error_and_sum_keys();

}  // namespace ringstream
