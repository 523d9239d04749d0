#include "reduce/recipe/regions.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "core/errors.hpp"

namespace ringstream {
namespace {

constexpr std::size_t max_region_entries = std::size_t{1} << 30U;

/// Whether an azimuth lies on the way from `sector.low` up to `sector.high`, which may cross ±180°.
bool in_region_sector(double azimuth, Range sector) {
  const auto turn = [](double degrees) { return degrees - 360 * std::floor(degrees / 360); };
  const double width = turn(sector.high - sector.low);
  return width == 0 || turn(azimuth - sector.low) < width;
}

class RegionPixels {
 public:
  RegionPixels(const RegionsRequest& request, Shape frame, bool flip_labels, const PixelCentres& centres)
      : request_(request), frame_(frame), flip_labels_(flip_labels), centres_(centres) {}

  /// Calls `visit(pixel, bin)`, with each pixel's bins in rising order.
  template <typename Visit>
  void for_each(const Visit& visit) {
    std::uint32_t bin = 0;
    for (const Region& region : request_.regions) {
      const auto in_bin = [&](std::size_t pixel) { visit(pixel, bin); };
      if (const auto* ring = std::get_if<Ring>(&region.area)) {
        in_ring(*ring, in_bin);
      } else {
        in_rectangle(region.name, std::get<Rectangle>(region.area), in_bin);
      }
      ++bin;
    }
    if (request_.labels) in_labels(bin, visit);
  }

 private:
  template <typename Visit>
  void in_rectangle(const std::string& name, const Rectangle& rectangle, const Visit& visit) const {
    const PixelSpan rows = rectangle.rows.value_or(PixelSpan{0, frame_.rows});
    const PixelSpan columns = rectangle.columns.value_or(PixelSpan{0, frame_.columns});
    if (rows.end > frame_.rows || columns.end > frame_.columns) {
      throw InputError("region '{}' covers rows {}:{} and columns {}:{}, but the frame has only {}", name, rows.first,
                       rows.end, columns.first, columns.end, to_string(frame_));
    }
    for (std::size_t row = rows.first; row < rows.end; ++row) {
      for (std::size_t column = columns.first; column < columns.end; ++column) visit(row * frame_.columns + column);
    }
  }

  template <typename Visit>
  void in_ring(const Ring& ring, const Visit& visit) {
    const std::vector<double>& radial = coordinates(ring.unit);
    const std::vector<double>* azimuth = ring.azimuth ? &coordinates("chi_deg") : nullptr;
    for (std::size_t pixel = 0; pixel < radial.size(); ++pixel) {
      const bool inside = radial[pixel] >= ring.radial.low && radial[pixel] < ring.radial.high;
      if (inside && (!azimuth || in_region_sector((*azimuth)[pixel], *ring.azimuth))) visit(pixel);
    }
  }

  template <typename Visit>
  void in_labels(std::uint32_t first_bin, const Visit& visit) const {
    const std::vector<std::uint32_t>& values = request_.label_values;
    for (std::size_t row = 0; row < frame_.rows; ++row) {
      for (std::size_t column = 0; column < frame_.columns; ++column) {
        const std::uint32_t label = request_.labels.image->at(flip_labels_ ? frame_.rows - 1 - row : row, column);
        if (label == 0) continue;
        const auto index = static_cast<std::uint32_t>(std::ranges::lower_bound(values, label) - values.begin());
        visit(row * frame_.columns + column, first_bin + index);
      }
    }
  }

  const std::vector<double>& coordinates(const std::string& unit) {
    if (!by_unit_.contains(unit)) by_unit_[unit] = centres_(unit).values;
    return by_unit_[unit];
  }

  const RegionsRequest& request_;
  Shape frame_;
  bool flip_labels_;
  const PixelCentres& centres_;
  std::map<std::string, std::vector<double>> by_unit_;
};

}  // namespace

SparseMatrix region_matrix(const RegionsRequest& request, Shape frame, bool flip_labels, const PixelCentres& centres) {
  RegionPixels pixels(request, frame, flip_labels, centres);
  SparseMatrix matrix{.bins = request.regions.size() + request.label_values.size()};
  matrix.first.assign(frame.pixels() + 1, 0);
  std::size_t entries = 0;
  pixels.for_each([&](std::size_t pixel, std::uint32_t) {
    ++matrix.first[pixel + 1];
    ++entries;
  });
  if (entries > max_region_entries) {
    throw InputError("the regions cover {} pixels in all; the limit is {}", entries, max_region_entries);
  }
  std::partial_sum(matrix.first.begin(), matrix.first.end(), matrix.first.begin());

  matrix.bin.resize(entries);
  matrix.weight.assign(entries, 1);
  std::vector<std::uint32_t> next = matrix.first;
  pixels.for_each([&](std::size_t pixel, std::uint32_t bin) { matrix.bin[next[pixel]++] = bin; });
  return matrix;
}

}  // namespace ringstream
