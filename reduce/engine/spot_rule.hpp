#pragma once

// The arithmetic of spots, shared by both engines so that they agree to the bit. All sums are integers.

#include <algorithm>
#include <type_traits>

#include "reduce/engine/spots.hpp"
#include "reduce/engine/valid_values.hpp"

namespace ringstream {

/// The number of some valid pixels in the low bits, and their sum above, so that one addition serves both.
using Tally = std::int64_t;
inline constexpr int tally_bits = 10;
static_assert(largest_spot_box * largest_spot_box < 1U << tally_bits);

RINGSTREAM_HOST_DEVICE constexpr int pixels_in(Tally tally) {
  return static_cast<int>(tally & ((1 << tally_bits) - 1));
}
RINGSTREAM_HOST_DEVICE constexpr std::int64_t sum_in(Tally tally) { return tally >> tally_bits; }
/// How far a pixel lies above the mean of others, times their number.
RINGSTREAM_HOST_DEVICE constexpr std::int64_t excess_over(Tally others, Tally pixel) {
  return pixels_in(others) * sum_in(pixel) - sum_in(others);
}

/// A search, for one batch's kind of pixels.
struct SpotRule {
  SpotRule(const SpotSearch& wanted, const ValidValues& values);

  /// 0 if it is flagged.
  template <typename T>
  [[nodiscard]] RINGSTREAM_HOST_DEVICE Tally tally_of(T value) const {
    if constexpr (std::is_floating_point_v<T>) {
      bool is_valid = value >= smallest_float && value <= largest_float && value != 0x1p32F;
      if (valid.has_markers) {
        for (const float marker : markers) is_valid = is_valid && value != marker;
      }
      // The bound keeps a spot's moments within 63 bits.
      return is_valid ? llrintf(std::clamp(value * scale, -0x1p38F, 0x1p38F)) * (Tally{1} << tally_bits) + 1 : 0;
    } else {
      return value >= smallest && value <= largest ? value * (Tally{1} << tally_bits) + 1 : 0;
    }
  }

  /// Whether √count > √mean + threshold / 2, in photons. Square roots of counts have a standard deviation of a half.
  [[nodiscard]] RINGSTREAM_HOST_DEVICE bool is_strong(Tally pixel, Tally box) const {
    const std::int64_t excess = excess_over(box, pixel);
    const std::int64_t sum = std::max<std::int64_t>(sum_in(box), 0);
    // Nearly all pixels end here, which spares cards that are slow at float64.
    const float allowance = rough_margin * static_cast<float>(pixels_in(box));
    const float rough = static_cast<float>(excess) - allowance;
    if (rough * fabsf(rough) <= 4 * allowance * static_cast<float>(sum)) return false;
    const double beyond = static_cast<double>(excess) - margin * pixels_in(box);
    return pixel != 0 && beyond > 0 && beyond * beyond > 4 * margin * pixels_in(box) * static_cast<double>(sum);
  }

  SpotSearch search;
  ValidValues valid;
  /// The valid integers.
  std::int64_t smallest = 0;
  std::int64_t largest = 0;
  /// The valid floats, so that no pixel needs float64.
  float smallest_float;
  float largest_float;
  std::array<float, 4> markers{};
  /// Floats are multiplied by this power of two, and rounded. It is 1 for integers.
  float scale = 1;
  /// One photon, and threshold² / 4 photons, after scaling.
  double photon;
  double margin;
  /// A little below `margin`.
  float rough_margin;
};

/// A bit for each strong pixel of a frame. Each row starts a new word.
struct StrongPixels {
  const std::uint32_t* words;
  int rows;
  int row_words;

  [[nodiscard]] RINGSTREAM_HOST_DEVICE std::uint32_t word(int row, int index) const {
    const bool inside = row >= 0 && row < rows && index >= 0 && index < row_words;
    return inside ? words[static_cast<std::size_t>(row) * row_words + index] : 0;
  }

  /// Those of a word that may be a spot's first, since they touch no earlier one.
  [[nodiscard]] RINGSTREAM_HOST_DEVICE std::uint32_t seeds(int row, int index, bool may_be_alone) const {
    const std::uint32_t own = word(row, index);
    if (own == 0) return 0;
    const auto on_the_left = [&](int of) { return word(of, index) << 1U | word(of, index - 1) >> 31U; };
    const auto on_the_right = [&](int of) { return word(of, index) >> 1U | word(of, index + 1) << 31U; };
    const auto touching = [&](int of) { return on_the_left(of) | word(of, index) | on_the_right(of); };
    return own & ~(on_the_left(row) | touching(row - 1)) & (may_be_alone ? own : on_the_right(row) | touching(row + 1));
  }

  /// The 64 of a row from `column` − 32 on.
  [[nodiscard]] RINGSTREAM_HOST_DEVICE std::uint64_t around(int row, int column) const {
    const int index = column / 32;
    const auto half = [&](int low) {
      return static_cast<std::uint32_t>((std::uint64_t{word(row, low + 1)} << 32U | word(row, low)) >> (column % 32));
    };
    return std::uint64_t{half(index)} << 32U | half(index - 1);
  }
};

/// A spot is grown from its seed within a window: 32 rows of `StrongPixels::around`, from the row above the seed on.
/// That shows whether the seed is its first pixel, and whether it is too large.
inline constexpr int spot_window_rows = largest_spot + 2;
inline constexpr std::uint64_t spot_seed_bit = std::uint64_t{1} << 32U;

/// One step of growth in a row of the window. `near` holds the members in that row and the two beside it.
RINGSTREAM_HOST_DEVICE constexpr std::uint64_t grown_spot(std::uint64_t near, std::uint64_t strong) {
  return (near | near << 1U | near >> 1U) & strong;
}

/// Whether these members, in that row of the window, come before the seed or make the spot too tall.
RINGSTREAM_HOST_DEVICE constexpr bool spoils_seed(std::uint64_t members, int row) {
  if (row == 1) return (members & (spot_seed_bit - 1)) != 0;
  return members != 0 && (row == 0 || row == spot_window_rows - 1);
}

/// In the frame.
struct SpotBounds {
  int top;
  int left;
  int height;
  int width;
};

/// The rim is the pixels at a distance of two and three from the bounding box.
struct SpotRim {
  Tally all = 0;
  Tally brightest = INT64_MIN;
  /// As in `Spot`.
  int missing = 0;

  /// Takes every `step`th pixel. `pixel_at(row, column)` gives a `Tally`, also beyond the frame.
  template <typename PixelAt>
  RINGSTREAM_HOST_DEVICE void survey(const SpotBounds& bounds, const PixelAt& pixel_at, int first, int step) {
    const int width = bounds.width + 6;
    for (int index = first; index < (bounds.height + 6) * width; index += step) {
      const int down = index / width - 3;
      const int across = index % width - 3;
      const Tally pixel = pixel_at(bounds.top + down, bounds.left + across);
      if (down >= -1 && down <= bounds.height && across >= -1 && across <= bounds.width) {
        missing += pixel == 0 ? 1 : 0;
      } else if (pixel != 0) {
        all += pixel;
        brightest = std::max(brightest, pixel);
      }
    }
  }

  /// With less than half of it, a ring could leave the spot unseen, as in the corner of a module.
  [[nodiscard]] RINGSTREAM_HOST_DEVICE bool suffices(const SpotBounds& bounds) const {
    return 2 * pixels_in(all) >= 4 * (bounds.height + bounds.width) + 32;
  }
};

/// Of a spot's pixels, weighted by their excess over its rim. Positions count from its bounds.
struct SpotMoments {
  std::int64_t total = 0;
  std::int64_t down = 0;
  std::int64_t across = 0;
  std::int64_t peak = 0;

  /// Bit 0 of `members` is the left column of the bounds.
  template <typename PixelAt>
  RINGSTREAM_HOST_DEVICE void add_row(const SpotBounds& bounds, int row, std::uint32_t members, const SpotRim& rim,
                                      const PixelAt& pixel_at) {
    for (int column = 0; members != 0; ++column, members >>= 1U) {
      if ((members & 1U) == 0) continue;
      const std::int64_t weight =
          std::max<std::int64_t>(excess_over(rim.all, pixel_at(bounds.top + row, bounds.left + column)), 0);
      total += weight;
      down += weight * row;
      across += weight * column;
      peak = std::max(peak, weight);
    }
  }

  /// A ring goes on through the rim, where a spot falls off.
  [[nodiscard]] RINGSTREAM_HOST_DEVICE bool stands_out(const SpotRim& rim, const SpotRule& rule) const {
    const double rival = static_cast<double>(excess_over(rim.all, rim.brightest)) + rule.photon * pixels_in(rim.all);
    return static_cast<double>(peak) > rule.search.contrast * rival;
  }

  [[nodiscard]] RINGSTREAM_HOST_DEVICE Spot spot(const SpotBounds& bounds, int pixels, const SpotRim& rim,
                                                 const SpotRule& rule) const {
    const auto weight = static_cast<double>(total);
    return {.row = static_cast<float>(bounds.top + static_cast<double>(down) / weight),
            .column = static_cast<float>(bounds.left + static_cast<double>(across) / weight),
            .intensity = static_cast<float>(weight / (double{rule.scale} * pixels_in(rim.all))),
            .pixels = static_cast<std::uint16_t>(pixels),
            .missing = static_cast<std::uint16_t>(rim.missing)};
  }
};

}  // namespace ringstream
