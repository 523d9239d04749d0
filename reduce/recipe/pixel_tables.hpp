#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "reduce/recipe/bin_correlation.hpp"
#include "reduce/recipe/request.hpp"

namespace ringstream {

struct PixelCorrections {
  /// As in `Integration`, with 1 and 0 at the unusable pixels.
  std::shared_ptr<const Image<float>> normalization;
  std::shared_ptr<const Image<float>> dark;
  /// Where the normalization is not above zero or either is not finite; null if that is nowhere.
  std::shared_ptr<const Mask> unusable;
};

/// The costly parts of a recipe. Each is made once, or taken from an earlier recipe. None depends on the detector's own
/// mask, so they serve every channel and every series of one geometry.
class PixelTables {
 public:
  /// The regions' settings as JSON, and their label image.
  using RegionsKey = std::pair<std::string, UserImage<std::uint32_t>>;

  /// `pool` and `previous`, which may be null, are used until `finish`.
  PixelTables(const ReductionRequest& request, std::optional<Geometry> geometry, Shape frame, ThreadPool& pool,
              const PixelTables* previous);

  Binning binning(const BinningRequest& request);
  PixelCorrections corrections(const Corrections& request);
  std::shared_ptr<const SparseMatrix> regions(const RegionsKey& key, const std::function<SparseMatrix()>& make);
  /// The matrix without the pixels of `mask`, which may be null.
  std::shared_ptr<const SparseMatrix> without(const std::shared_ptr<const SparseMatrix>& matrix,
                                              const std::shared_ptr<const Mask>& mask);
  /// The matrix with each weight squared.
  std::shared_ptr<const SparseMatrix> squared(const std::shared_ptr<const SparseMatrix>& matrix);
  /// Over the pixels that `static_mask` leaves.
  std::shared_ptr<const BinCorrelation> correlation(const std::shared_ptr<const SparseMatrix>& matrix);
  /// In radians.
  double largest_two_theta();
  /// Blank where the geometry does not tell.
  [[nodiscard]] Sensor calibrated_sensor() const;
  [[nodiscard]] const std::optional<Geometry>& geometry() const { return geometry_; }
  PixelMap& map();
  /// Frees what only the making of tables needs.
  void finish();

  const Shape shape;
  /// As `format_poni` writes it; empty if no geometry is needed.
  const std::string geometry_text;
  const bool flip_rows;
  const bool geometry_flipped;
  /// The user's mask, or else the model's gaps.
  Mask range_mask;
  /// The user's mask and the model's gaps.
  Mask static_mask;
  /// As the series' header tells it, and whether a correction has been made from that.
  Sensor header_sensor;
  bool needs_header_sensor = false;

 private:
  template <typename Key, typename Value>
  using Entries = std::vector<std::pair<Key, Value>>;
  using MatrixAndMask = std::pair<std::shared_ptr<const SparseMatrix>, std::shared_ptr<const Mask>>;

  template <typename Key, typename Value, typename Make>
  Value cached(Entries<Key, Value> PixelTables::* entries, const Key& key, const Make& make);
  PixelCorrections compute_corrections(const Corrections& request);

  std::optional<Geometry> geometry_;
  ThreadPool& pool_;
  /// Null unless its tables hold for this recipe too.
  const PixelTables* previous_ = nullptr;
  std::optional<PixelMap> map_;
  std::optional<double> largest_two_theta_;
  Entries<BinningRequest, Binning> binnings_;
  Entries<Corrections, PixelCorrections> corrections_;
  Entries<RegionsKey, std::shared_ptr<const SparseMatrix>> regions_;
  Entries<MatrixAndMask, std::shared_ptr<const SparseMatrix>> thinned_;
  Entries<std::shared_ptr<const SparseMatrix>, std::shared_ptr<const SparseMatrix>> squared_;
  Entries<std::shared_ptr<const SparseMatrix>, std::shared_ptr<const BinCorrelation>> correlations_;
};

/// Adds the pixels of `more`, which has the same shape.
void add_to_mask(Mask& mask, const Mask& more);

}  // namespace ringstream
