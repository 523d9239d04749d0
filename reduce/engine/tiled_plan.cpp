#include "reduce/engine/tiled_plan.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "core/errors.hpp"
#include "core/stop_scope.hpp"

namespace ringstream {
namespace {

/// Accumulators are assigned to whole sections, which is why they do not depend on the tile.
constexpr std::size_t section_pixels = max_tile_pixels;
constexpr int lowest_class = -26;
constexpr std::uint32_t no_index = std::numeric_limits<std::uint32_t>::max();

/// A weight as an integer, and its class: the sign, and the power of 2^6 that bounds it from above.
struct FixedWeight {
  std::uint32_t value;
  std::uint32_t weight_class;
};

FixedWeight to_fixed(float weight) {
  // In float64 a float32 subnormal is normal. One is taken off so that a power of two is the top of its class.
  const auto bits = std::bit_cast<std::uint64_t>(std::fabs(static_cast<double>(weight)));
  const int bound = static_cast<int>((bits - 1) >> 52U) - 1022;
  const int level = (bound - lowest_class * class_bits + class_bits - 1) / class_bits;
  const auto shift = static_cast<std::int64_t>(weight_bits - (level + lowest_class) * class_bits);
  const auto scaled = std::bit_cast<double>(bits + (static_cast<std::uint64_t>(shift) << 52U));
  return {static_cast<std::uint32_t>(scaled), static_cast<std::uint32_t>(2 * level + (weight < 0 ? 1 : 0))};
}

double class_scale(std::uint32_t weight_class) {
  const int level = static_cast<int>(weight_class / 2) + lowest_class;
  return std::ldexp(weight_class % 2 == 0 ? 1.0 : -1.0, level * class_bits - weight_bits);
}

/// Brings the largest value to at most 2^17, so that 2^16 shares with 29-bit weights fit an int64.
double share_scale_for(float largest) {
  int exponent = 0;
  std::frexp(largest, &exponent);
  return std::ldexp(1.0, 17 - exponent);
}

/// The entries of one bin and class: within a section, or for an accumulator within all of its sections.
struct Group {
  std::uint32_t bin;
  std::uint32_t weight_class;
  std::uint32_t entries = 0;
  float largest_normalization = 0;
  float largest_dark = 0;
  std::uint32_t accumulator = no_index;
};

/// Finds a section's group for a bin and class. Open addressing, since this is asked once for every entry.
class GroupIndex {
 public:
  std::uint32_t find_or_add(std::uint32_t bin, std::uint32_t weight_class, std::vector<Group>& groups) {
    if (2 * groups.size() >= slots_.size()) {
      slots_.assign(std::max<std::size_t>(4096, 4 * slots_.size()), no_index);
      for (std::uint32_t index = 0; index < groups.size(); ++index) {
        slot_of(groups[index].bin, groups[index].weight_class, groups) = index;
      }
    }
    std::uint32_t& slot = slot_of(bin, weight_class, groups);
    if (slot == no_index) {
      slot = static_cast<std::uint32_t>(groups.size());
      groups.push_back({.bin = bin, .weight_class = weight_class});
    }
    return slot;
  }

 private:
  std::uint32_t& slot_of(std::uint32_t bin, std::uint32_t weight_class, const std::vector<Group>& groups) {
    for (std::size_t place = ((std::uint64_t{bin} << 8U | weight_class) * 0x9e3779b97f4a7c15U) >> 36U;; ++place) {
      std::uint32_t& slot = slots_[place & (slots_.size() - 1)];
      if (slot == no_index || (groups[slot].bin == bin && groups[slot].weight_class == weight_class)) return slot;
    }
  }

  std::vector<std::uint32_t> slots_;
};

struct StaticSums {
  std::int64_t normalization = 0;
  std::int64_t dark = 0;
  std::int64_t floor = 0;
};

class Tiler {
 public:
  Tiler(const Integration& integration, const Mask& mask, Tiling tiling)
      : integration_(integration),
        mask_(mask),
        tiling_(tiling),
        tiles_per_section_(section_pixels / tiling.tile_pixels),
        sections_((mask.values.size() + section_pixels - 1) / section_pixels),
        sums_(sections_.size()) {
    result_.tiles.resize((mask.values.size() + tiling.tile_pixels - 1) / tiling.tile_pixels);
  }

  TiledMatrix build(ThreadPool& pool) && {
    pool.for_each(sections_.size(), [this](std::size_t section) { cut_section(section); });
    assign_accumulators();
    pool.for_each(sections_.size(), [this](std::size_t section) { sum_section(section); });
    for (std::size_t section = 0; section < sections_.size(); ++section) {
      for (std::size_t group = 0; group < sections_[section].size(); ++group) {
        Accumulator& accumulator = result_.accumulators[sections_[section][group].accumulator];
        accumulator.normalization += sums_[section][group].normalization;
        accumulator.dark += sums_[section][group].dark;
        accumulator.floor += sums_[section][group].floor;
      }
    }
    return std::move(result_);
  }

 private:
  struct Entry {
    std::uint32_t group;
    std::uint32_t weight;
    std::uint16_t pixel;
  };

  [[nodiscard]] float normalization_at(std::size_t pixel) const {
    return integration_.normalization ? integration_.normalization->values[pixel] : 1.0F;
  }

  [[nodiscard]] float dark_at(std::size_t pixel) const {
    return integration_.dark ? integration_.dark->values[pixel] : 0.0F;
  }

  [[nodiscard]] std::size_t end_tile(std::size_t section) const {
    return std::min(result_.tiles.size(), (section + 1) * tiles_per_section_);
  }

  /// Fills the section's tiles. Their runs name a group of the section for now, in place of an accumulator.
  void cut_section(std::size_t section) {
    const SparseMatrix& matrix = *integration_.matrix;
    std::vector<Group>& groups = sections_[section];
    GroupIndex index;
    std::vector<Entry> entries;
    for (std::size_t tile = section * tiles_per_section_; tile < end_tile(section); ++tile) {
      entries.clear();
      const std::size_t first_pixel = tile * tiling_.tile_pixels;
      const std::size_t end_pixel = std::min(mask_.values.size(), first_pixel + tiling_.tile_pixels);
      for (std::size_t pixel = first_pixel; pixel < end_pixel; ++pixel) {
        if (pixel % 256 == 0) StopScope::check();
        if (mask_.values[pixel] != 0) continue;
        for (std::uint32_t entry = matrix.first[pixel]; entry < matrix.first[pixel + 1]; ++entry) {
          if (matrix.weight[entry] == 0) continue;
          const FixedWeight weight = to_fixed(matrix.weight[entry]);
          const std::uint32_t number = index.find_or_add(matrix.bin[entry], weight.weight_class, groups);
          Group& group = groups[number];
          ++group.entries;
          group.largest_normalization = std::max(group.largest_normalization, std::fabs(normalization_at(pixel)));
          group.largest_dark = std::max(group.largest_dark, std::fabs(dark_at(pixel)));
          entries.push_back({number, weight.value, static_cast<std::uint16_t>(pixel - first_pixel)});
        }
      }
      sort_into_runs(entries, groups.size(), result_.tiles[tile]);
    }
  }

  void sort_into_runs(std::span<const Entry> entries, std::size_t groups, Tile& tile) const {
    std::vector<std::uint32_t> next(groups);
    for (const Entry& entry : entries) ++next[entry.group];
    std::uint32_t placed = 0;
    for (std::uint32_t group = 0; group < groups; ++group) {
      std::uint32_t left = std::exchange(next[group], placed);
      // Runs of equal length rather than full ones and a stub, which would idle beside them.
      for (std::size_t runs = left == 0 ? 0 : (left - 1) / tiling_.longest_run + 1; runs > 0; --runs) {
        const auto length = static_cast<std::uint32_t>((left + runs - 1) / runs);
        tile.runs.push_back({.accumulator = group, .first_entry = placed, .length = length});
        placed += length;
        left -= length;
      }
    }
    tile.pixel.resize(entries.size());
    tile.weight.resize(entries.size());
    for (const Entry& entry : entries) {
      const std::uint32_t place = next[entry.group]++;
      tile.pixel[place] = entry.pixel;
      tile.weight[place] = entry.weight;
    }
  }

  /// Merges the sections' groups, starting a new accumulator before one could overflow.
  std::vector<Group> merge_groups() {
    std::vector<Group> merged;
    std::vector<std::uint32_t> newest_of_bin(integration_.matrix->bins, no_index);
    std::vector<std::uint32_t> older;
    for (std::vector<Group>& groups : sections_) {
      for (Group& group : groups) {
        if (group.entries > max_accumulator_entries) {
          throw InputError("the matrix names bin {} too often for the same pixels; sum its duplicates", group.bin);
        }
        std::uint32_t found = newest_of_bin[group.bin];
        while (found != no_index && merged[found].weight_class != group.weight_class) found = older[found];
        if (found == no_index || merged[found].entries + group.entries > max_accumulator_entries) {
          found = static_cast<std::uint32_t>(merged.size());
          merged.push_back({.bin = group.bin, .weight_class = group.weight_class});
          older.push_back(std::exchange(newest_of_bin[group.bin], found));
        }
        Group& total = merged[found];
        total.entries += group.entries;
        total.largest_normalization = std::max(total.largest_normalization, group.largest_normalization);
        total.largest_dark = std::max(total.largest_dark, group.largest_dark);
        group.accumulator = found;
      }
    }
    return merged;
  }

  void assign_accumulators() {
    std::vector<Group> merged = merge_groups();
    std::vector<std::uint32_t>& first = result_.first_accumulator;
    first.assign(integration_.matrix->bins + 1, 0);
    for (const Group& group : merged) ++first[group.bin + 1];
    std::partial_sum(first.begin(), first.end(), first.begin());

    std::vector<std::uint32_t> next = first;
    result_.accumulators.resize(merged.size());
    for (Group& group : merged) {
      group.accumulator = next[group.bin]++;
      result_.accumulators[group.accumulator] = {.scale = class_scale(group.weight_class),
                                                 .normalization_scale = share_scale_for(group.largest_normalization),
                                                 .dark_scale = share_scale_for(group.largest_dark)};
    }
    for (std::vector<Group>& groups : sections_) {
      for (Group& group : groups) group.accumulator = merged[group.accumulator].accumulator;
    }
  }

  void sum_section(std::size_t section) {
    sums_[section].resize(sections_[section].size());
    for (std::size_t number = section * tiles_per_section_; number < end_tile(section); ++number) {
      Tile& tile = result_.tiles[number];
      for (Run& run : tile.runs) {
        StaticSums& sums = sums_[section][run.accumulator];
        run.accumulator = sections_[section][run.accumulator].accumulator;
        const Accumulator& accumulator = result_.accumulators[run.accumulator];
        for (std::uint32_t entry = run.first_entry; entry < run.first_entry + run.length; ++entry) {
          const std::size_t pixel = number * tiling_.tile_pixels + tile.pixel[entry];
          const std::uint32_t weight = tile.weight[entry];
          sums.normalization += share_of(weight, normalization_at(pixel), accumulator.normalization_scale);
          if (integration_.dark) sums.dark += share_of(weight, dark_at(pixel), accumulator.dark_scale);
          sums.floor += squared_weight(weight);
        }
      }
    }
  }

  const Integration& integration_;
  const Mask& mask_;
  Tiling tiling_;
  std::size_t tiles_per_section_;
  std::vector<std::vector<Group>> sections_;
  std::vector<std::vector<StaticSums>> sums_;
  TiledMatrix result_;
};

}  // namespace

TiledMatrix tile_matrix(const Integration& integration, const Mask& mask, Tiling tiling, ThreadPool& pool) {
  if (!std::has_single_bit(tiling.tile_pixels) || tiling.tile_pixels > max_tile_pixels || tiling.longest_run == 0) {
    throw Error("a tile of {} pixels; expected a power of two up to {}", tiling.tile_pixels, max_tile_pixels);
  }
  if (integration.matrix->first.size() != mask.values.size() + 1) {
    throw InputError("the matrix is for {} pixels, but frames are {}", integration.matrix->first.size() - 1,
                     to_string(mask.shape));
  }
  return Tiler(integration, mask, tiling).build(pool);
}

}  // namespace ringstream
