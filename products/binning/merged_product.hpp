#pragma once

#include "products/binning/binned_product.hpp"
#include "products/binning/merged_correlation.hpp"
#include "products/binning/moving_pixels.hpp"

namespace ringstream {

/// A binned product of several detectors, as pyFAI's `MultiGeometry` makes it. Each detector integrates its share into
/// the same bins. This adds up their signal, normalization and variance, and only then divides.
class MergedProduct final : public Product {
 public:
  struct Member {
    /// Its place among all detectors.
    std::size_t index = 0;
    /// Used only by the constructor.
    const ReductionRequest* request = nullptr;
  };

  /// `asked` is what the settings make of it without any detector's own. Throws `InputError`.
  MergedProduct(const Reduction& asked, std::span<const Member> members, ThreadPool& pool);

  /// With the ranges that were found.
  [[nodiscard]] const std::string& settings_json() const { return settings_json_; }
  /// `own` is what one detector's settings make of it, and gives the corrections.
  [[nodiscard]] Reduction share_of(Reduction own) const;

  [[nodiscard]] CompiledProduct compile(const Reduction& reduction, GraphBuilder& graph) const override;
  void check(const Reduction& reduction, const ReductionRequest& request) const override;

 private:
  /// Returns their factors of the absolute scale in words; empty if they have none.
  std::string note_own_settings(std::span<const Member> members, const std::string& name);
  void find_common_ranges(std::span<const Member> members, ThreadPool& pool);
  void find_correlation(std::span<const Member> members);
  [[nodiscard]] Rows merged_rows(const std::vector<Array>& axes, const EngineRows& batch) const;

  BinnedProduct common_;
  std::vector<std::size_t> places_;
  std::vector<std::string> detectors_;
  /// Null if a detector's pixels are known only from a series' header. Each share then tells its covariance.
  std::shared_ptr<MergedCorrelation> correlation_;
  /// Of the first detector that this leaves out, since it moves or its calibration has no shape.
  std::optional<MovingPixels> moving_pixels_;
  /// Whether any of them normalizes its frames, and whether any has a gain or a read noise.
  bool normalizes_ = false;
  bool has_noise_ = false;
  std::string settings_json_;
  /// It holds the settings, so that a share which was made under others is never taken for one of these.
  std::string share_name_;
};

}  // namespace ringstream
