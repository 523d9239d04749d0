#include "reduce/cpu/spot_finder.hpp"

#include <bit>
#include <numeric>
#include <utility>

#include "reduce/engine/spot_rule.hpp"

namespace ringstream::cpu {
namespace {

/// The rows of one task.
constexpr int spot_band_rows = 128;

/// One search in one frame.
template <typename T>
class FrameSearch {
 public:
  FrameSearch(const Plan& plan, const SpotRule& rule, const std::byte* pixels, std::span<std::uint32_t> words)
      : rule_(rule),
        pixels_(reinterpret_cast<const T*>(pixels)),
        mask_(plan.mask.values.data()),
        rows_(static_cast<int>(plan.shape.rows)),
        columns_(static_cast<int>(plan.shape.columns)),
        words_(words),
        strong_{words.data(), rows_, (columns_ + 31) / 32} {}

  void mark_strong_pixels(int first_row) const {
    const SpotRule rule = rule_;
    const int box = static_cast<int>(rule.search.box);
    const int reach = box / 2;
    const auto width = static_cast<std::size_t>(columns_);
    // The box's rows, each in the place of the one that has left it, and their sum for each column.
    std::vector<Tally> recent(box * width);
    std::vector<Tally> padded_sums(width + box);
    Tally* const sums = &padded_sums[reach + 1];
    const auto recent_row = [&](int row) { return &recent[(row + box) % box * width]; };
    for (int row = first_row - 2 * reach; row < std::min(rows_, first_row + spot_band_rows); ++row) {
      const int entering = row + reach;
      Tally* const replaced = recent_row(entering);
      const bool inside = entering >= 0 && entering < rows_;
      for (std::size_t column = 0, index = entering * width; column < width; ++column, ++index) {
        const Tally pixel = inside && mask_[index] == 0 ? rule.tally_of(pixels_[index]) : 0;
        sums[column] += pixel - std::exchange(replaced[column], pixel);
      }
      if (row < first_row) continue;
      const std::span words = words_.subspan(static_cast<std::size_t>(row) * strong_.row_words, strong_.row_words);
      std::ranges::fill(words, 0);
      const Tally* const own = recent_row(row);
      Tally around = std::accumulate(sums, sums + reach, Tally{0});
      for (int column = 0; column < columns_; ++column) {
        around += sums[column + reach] - sums[column - reach - 1];
        if (rule.is_strong(own[column], around)) words[column / 32] |= 1U << (column % 32);
      }
    }
  }

  /// Those that begin in the band. All bands must have been marked.
  [[nodiscard]] std::vector<Spot> spots(int first_row) const {
    std::vector<Spot> found;
    for (int row = first_row; row < std::min(rows_, first_row + spot_band_rows); ++row) {
      for (int index = 0; index < strong_.row_words; ++index) {
        for (auto seeds = strong_.seeds(row, index, rule_.search.min_pixels <= 1); seeds != 0; seeds &= seeds - 1) {
          if (const auto spot = spot_from(row, 32 * index + std::countr_zero(seeds))) found.push_back(*spot);
        }
      }
    }
    return found;
  }

 private:
  using Window = std::array<std::uint64_t, spot_window_rows>;

  /// Returns how many rows have members, or 0 if the seed begins no spot.
  int grow(int row, int column, Window& members) const {
    members[1] = spot_seed_bit;
    int height = 1;
    for (bool grew = true; std::exchange(grew, false);) {
      for (int line = 0; line <= height + 1; ++line) {
        const std::uint64_t near = members[std::max(line - 1, 0)] | members[line] | members[std::min(line + 1, height)];
        const std::uint64_t grown = grown_spot(near, strong_.around(row - 1 + line, column));
        if (grown == members[line]) continue;
        if (spoils_seed(grown, line)) return 0;
        members[line] = grown;
        height = std::max(height, line);
        grew = true;
      }
    }
    return height;
  }

  [[nodiscard]] std::optional<Spot> spot_from(int row, int column) const {
    Window members{};
    const int height = grow(row, column, members);
    std::uint64_t shadow = 0;
    int pixels = 0;
    for (const std::uint64_t line : std::span(members).subspan(1, height)) {
      shadow |= line;
      pixels += std::popcount(line);
    }
    const int shift = std::countr_zero(shadow);
    const SpotBounds bounds{row, column - 32 + shift, height, std::popcount(shadow)};
    if (height == 0 || bounds.width > largest_spot || std::cmp_less(pixels, rule_.search.min_pixels)) return {};

    const auto pixel_at = [this](int down, int across) -> Tally {
      if (down < 0 || down >= rows_ || across < 0 || across >= columns_) return 0;
      const std::size_t index = static_cast<std::size_t>(down) * columns_ + across;
      return mask_[index] == 0 ? rule_.tally_of(pixels_[index]) : 0;
    };
    SpotRim rim;
    rim.survey(bounds, pixel_at, 0, 1);
    if (!rim.suffices(bounds)) return {};
    SpotMoments moments;
    for (int line = 0; line < height; ++line) {
      moments.add_row(bounds, line, static_cast<std::uint32_t>(members[line + 1] >> shift), rim, pixel_at);
    }
    if (!moments.stands_out(rim, rule_)) return {};
    return moments.spot(bounds, pixels, rim, rule_);
  }

  const SpotRule& rule_;
  const T* pixels_;
  const std::uint8_t* mask_;
  int rows_;
  int columns_;
  std::span<std::uint32_t> words_;
  StrongPixels strong_;
};

}  // namespace

void find_spots(const Plan& plan, const ValidValues& valid, const Wave& wave, Resources& resources,
                BatchResult& result) {
  const std::span faults = std::span(result.faults).last(wave.size());
  const std::size_t bands = divide_up(plan.shape.rows, spot_band_rows);
  const std::size_t frame_words = plan.shape.rows * divide_up(plan.shape.columns, 32);
  for (std::size_t index = 0; index < plan.spot_searches.size(); ++index) {
    const SpotRule rule(*plan.spot_searches[index], valid);
    const Buffer words = resources.buffers.allocate(wave.size() * frame_words * sizeof(std::uint32_t));
    std::vector<std::vector<Spot>> parts(wave.size() * bands);
    for (const bool marking : {true, false}) {
      resources.threads.for_each(parts.size(), [&](std::size_t task) {
        const std::size_t frame = task / bands;
        if (faults[frame] != ChunkFault::none) return;
        const int first_row = static_cast<int>(task % bands) * spot_band_rows;
        visit_pixel_type(valid.type, [&]<typename T>(T /*zero*/) {
          const FrameSearch<T> search(plan, rule, wave.dense(frame),
                                      words.as<std::uint32_t>().subspan(frame * frame_words, frame_words));
          if (marking) {
            search.mark_strong_pixels(first_row);
          } else {
            parts[task] = search.spots(first_row);
          }
        });
      });
    }
    for (std::size_t frame = 0; frame < wave.size(); ++frame) {
      std::vector<Spot> all;
      for (const auto& part : std::span(parts).subspan(frame * bands, bands)) {
        all.insert(all.end(), part.begin(), part.end());
      }
      const bool sound = faults[frame] == ChunkFault::none;
      result.spots[index].push_back(sound ? std::make_shared<FrameSpots>(std::move(all), rule.search.max_spots)
                                          : nullptr);
    }
  }
}

}  // namespace ringstream::cpu
