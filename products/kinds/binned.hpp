#pragma once

// What the kinds that sum pixels into bins have in common.

#include <optional>
#include <span>
#include <string>

#include "products/product.hpp"
#include "products/settings/values.hpp"
#include "products/steps/background.hpp"
#include "products/steps/normalize.hpp"

namespace ringstream {

/// A pattern, profile, cake or map: integrated, normalized, perhaps summed over frames, and less its background.
class BinnedProduct final : public Product {
 public:
  /// Reads, into `binning` and `window_unit`, the settings that say which pixels go to which bin.
  using AxesReader = void (*)(const ProductSettings& settings, BinnedProduct& product);

  /// Reads all but `errors` and `sums`.
  BinnedProduct(const ProductSettings& settings, BinningRequest::Kind kind, AxesReader read_axes);
  void read_errors_and_sums(const ProductSettings& settings);

  [[nodiscard]] CompiledProduct compile(const Reduction& reduction, GraphBuilder& graph) const override;
  void check(const Reduction& reduction, const ReductionRequest& request) const override;

  BinningRequest binning;
  /// The unit of the radial range or edges in `binning`, if that is not the axis's own.
  std::string window_unit;

 private:
  Statistic statistic_;
  Corrections corrections_;
  ErrorModel errors_ = ErrorModel::none;
  bool sums_ = false;
  FrameNormalization normalize_by_;
  std::optional<std::uint64_t> sum_frames_;
  std::optional<Background> background_;
};

/// The axes of a pattern over the window `peak`.
void read_peak_axes(const ProductSettings& settings, BinnedProduct& product);
/// Reads `peak`, which must be set.
Range read_peak_window(const SettingsTable& table);

/// A window's position in the axis's unit. Throws `InputError` if it has none there.
double window_position(double written, const std::string& written_unit, const std::string& axis_unit,
                       std::optional<double> wavelength);

std::span<const SettingKey> correction_keys();
std::span<const SettingKey> filter_keys();
std::span<const SettingKey> error_and_sum_keys();

}  // namespace ringstream
