#include "reduce/recipe/pixel_tables.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "reduce/recipe/mask_fit.hpp"
#include "reduce/recipe/regions.hpp"

namespace ringstream {
namespace {

SparseMatrix matrix_without(const SparseMatrix& matrix, const Mask& mask) {
  SparseMatrix kept{.bins = matrix.bins};
  kept.first.reserve(matrix.first.size());
  kept.bin.reserve(matrix.bin.size());
  kept.weight.reserve(matrix.weight.size());
  kept.first.push_back(0);
  for (std::size_t pixel = 0; pixel < mask.values.size(); ++pixel) {
    for (std::uint32_t entry = matrix.first[pixel]; !mask.values[pixel] && entry < matrix.first[pixel + 1]; ++entry) {
      kept.bin.push_back(matrix.bin[entry]);
      kept.weight.push_back(matrix.weight[entry]);
    }
    kept.first.push_back(static_cast<std::uint32_t>(kept.bin.size()));
  }
  return kept;
}

/// Only the reductions that use a flat or dark lose its bad pixels, so they are kept out of the plan's mask.
PixelCorrections set_aside_unusable(Image<float> normalization, std::shared_ptr<const Image<float>> dark) {
  Mask unusable(normalization.shape);
  bool any = false;
  for (std::size_t pixel = 0; pixel < unusable.values.size(); ++pixel) {
    float& value = normalization.values[pixel];
    if (std::isnormal(value) && value > 0 && (!dark || std::isfinite(dark->values[pixel]))) continue;
    value = 1;
    unusable.values[pixel] = 1;
    any = true;
  }
  if (any && dark) {
    auto finite = std::make_shared<Image<float>>(*dark);
    std::ranges::replace_if(finite->values, [](float value) { return !std::isfinite(value); }, 0.0F);
    dark = std::move(finite);
  }
  return {.normalization = std::make_shared<const Image<float>>(std::move(normalization)),
          .dark = std::move(dark),
          .unusable = any ? std::make_shared<const Mask>(std::move(unusable)) : nullptr};
}

}  // namespace

void add_to_mask(Mask& mask, const Mask& more) {
  std::ranges::transform(mask.values, more.values, mask.values.begin(),
                         [](std::uint8_t a, std::uint8_t b) { return static_cast<std::uint8_t>((a | b) != 0); });
}

PixelTableBuilder::PixelTableBuilder(const ReductionRequest& request, std::optional<Geometry> geometry, Shape frame,
                                     ThreadPool& pool, const PixelTables* previous)
    : geometry_(std::move(geometry)), pool_(pool) {
  tables_.shape = frame;
  tables_.flip_rows = request.flip_rows;
  // A header describes the frame as the detector sends it.
  tables_.geometry_flipped = request.flip_calibration && request.geometry;
  if (geometry_) tables_.geometry_text = format_poni(*geometry_);

  tables_.static_mask =
      geometry_ ? upside_down_if(tables_.geometry_flipped, gap_mask(geometry_->detector, frame)) : Mask(frame);
  tables_.range_mask = request.mask ? upside_down_if(request.flip_rows, *request.mask.image) : tables_.static_mask;
  add_to_mask(tables_.static_mask, tables_.range_mask);

  if (previous && previous->geometry_text == tables_.geometry_text && previous->flip_rows == tables_.flip_rows &&
      previous->geometry_flipped == tables_.geometry_flipped && previous->range_mask == tables_.range_mask) {
    previous_ = previous;
    tables_.largest_two_theta = previous->largest_two_theta;
  }
}

template <typename Key, typename Value, typename Make>
Value PixelTableBuilder::cached(PixelTables::Entries<Key, Value> PixelTables::* entries, const Key& key,
                                const Make& make) {
  const auto find = [&](const PixelTables& tables) -> const Value* {
    for (const auto& [known, value] : tables.*entries) {
      if (known == key) return &value;
    }
    return nullptr;
  };
  if (const Value* made = find(tables_)) return *made;
  const Value* earlier = previous_ ? find(*previous_) : nullptr;
  return (tables_.*entries).emplace_back(key, earlier ? *earlier : make()).second;
}

PixelMap& PixelTableBuilder::map() {
  if (!map_) map_.emplace(geometry_.value(), tables_.shape, tables_.geometry_flipped, pool_);
  return *map_;
}

Binning PixelTableBuilder::binning(const BinningRequest& request) {
  return cached(&PixelTables::binnings, request, [&] { return map().bin(request, tables_.range_mask); });
}

PixelCorrections PixelTableBuilder::corrections(const Corrections& request) {
  return cached(&PixelTables::corrections, request, [&] { return compute_corrections(request); });
}

std::shared_ptr<const SparseMatrix> PixelTableBuilder::regions(const RegionsRequest& request) {
  return cached(&PixelTables::regions, request, [&] {
    const auto centres = [&](const std::string& unit) { return map().centres(unit); };
    return std::make_shared<const SparseMatrix>(region_matrix(request, tables_.shape, tables_.flip_rows, centres));
  });
}

std::shared_ptr<const SparseMatrix> PixelTableBuilder::without(const std::shared_ptr<const SparseMatrix>& matrix,
                                                               const std::shared_ptr<const Mask>& mask) {
  if (!mask) return matrix;
  return cached(&PixelTables::thinned, PixelTables::MatrixAndMask{matrix, mask},
                [&] { return std::make_shared<const SparseMatrix>(matrix_without(*matrix, *mask)); });
}

double PixelTableBuilder::largest_two_theta() {
  if (!tables_.largest_two_theta) tables_.largest_two_theta = map().largest_two_theta();
  return *tables_.largest_two_theta;
}

PixelCorrections PixelTableBuilder::compute_corrections(const Corrections& request) {
  Image<float> normalization = request.solid_angle ? map().solid_angle() : Image<float>(tables_.shape, 1);
  const auto multiply = [&](const Image<float>& factor) {
    std::ranges::transform(normalization.values, factor.values, normalization.values.begin(), std::multiplies{});
  };
  if (request.polarization) {
    multiply(map().polarization(*request.polarization, request.polarization_offset * std::numbers::pi / 180));
  }
  if (request.flat) multiply(*request.flat.image);
  if (request.normalization != 1) {
    for (float& value : normalization.values) value = static_cast<float>(value * request.normalization);
  }
  return set_aside_unusable(std::move(normalization), request.dark.image);
}

}  // namespace ringstream
