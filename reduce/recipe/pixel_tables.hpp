#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "reduce/recipe/request.hpp"

namespace ringstream {

struct PixelCorrections {
  /// As in `Integration`, with 1 and 0 at the unusable pixels.
  std::shared_ptr<const Image<float>> normalization;
  std::shared_ptr<const Image<float>> dark;
  /// Where the normalization is not above zero or either is not finite; null if that is nowhere.
  std::shared_ptr<const Mask> unusable;
};

/// The costly parts of a recipe, by what they were made from. None depends on the detector's own mask, so they serve
/// every channel and every series of one geometry.
struct PixelTables {
  template <typename Key, typename Value>
  using Entries = std::vector<std::pair<Key, Value>>;
  using MatrixAndMask = std::pair<std::shared_ptr<const SparseMatrix>, std::shared_ptr<const Mask>>;

  Shape shape;
  /// As `format_poni` writes it; empty if no geometry is needed.
  std::string geometry_text;
  bool flip_rows = false;
  bool geometry_flipped = false;
  /// The user's mask, or else the model's gaps.
  Mask range_mask;
  /// The user's mask and the model's gaps.
  Mask static_mask;
  /// In radians.
  std::optional<double> largest_two_theta;

  Entries<BinningRequest, Binning> binnings;
  Entries<Corrections, PixelCorrections> corrections;
  Entries<RegionsRequest, std::shared_ptr<const SparseMatrix>> regions;
  Entries<MatrixAndMask, std::shared_ptr<const SparseMatrix>> thinned;
};

/// Makes each table once, or takes it from an earlier recipe.
class PixelTableBuilder {
 public:
  PixelTableBuilder(const ReductionRequest& request, std::optional<Geometry> geometry, Shape frame, ThreadPool& pool,
                    const PixelTables* previous);

  Binning binning(const BinningRequest& request);
  PixelCorrections corrections(const Corrections& request);
  std::shared_ptr<const SparseMatrix> regions(const RegionsRequest& request);
  /// The matrix without the pixels of `mask`, which may be null.
  std::shared_ptr<const SparseMatrix> without(const std::shared_ptr<const SparseMatrix>& matrix,
                                              const std::shared_ptr<const Mask>& mask);
  double largest_two_theta();

  [[nodiscard]] const PixelTables& tables() const { return tables_; }
  PixelTables finish() && { return std::move(tables_); }

 private:
  template <typename Key, typename Value, typename Make>
  Value cached(PixelTables::Entries<Key, Value> PixelTables::* entries, const Key& key, const Make& make);
  PixelMap& map();
  PixelCorrections compute_corrections(const Corrections& request);

  std::optional<Geometry> geometry_;
  ThreadPool& pool_;
  PixelTables tables_;
  /// Null unless its tables hold for this recipe too.
  const PixelTables* previous_ = nullptr;
  std::optional<PixelMap> map_;
};

/// Adds the pixels of `more`, which has the same shape.
void add_to_mask(Mask& mask, const Mask& more);

}  // namespace ringstream
