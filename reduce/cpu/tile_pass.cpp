#include "reduce/cpu/tile_pass.hpp"

#include "reduce/cpu/stripe_sums.hpp"
#include "reduce/cpu/tile_scratch.hpp"

namespace ringstream::cpu {
namespace {

/// With fewer counting pixels than this in all lanes together, it is faster to visit only them.
constexpr std::size_t few_pixels = tile_pixels / 8;

/// One stripe of up to `lanes` frames, on one thread.
class StripeTask {
 public:
  StripeTask(const TilePass& pass, std::size_t first_frame, std::size_t stripe)
      : pass_(pass),
        first_frame_(first_frame),
        frames_(std::min(lanes, pass.wave.size() - first_frame)),
        stripe_(stripe) {
    thread_local std::vector<StripeSums> sums;
    const auto& integrations = pass.prepared.integrations;
    if (sums.size() < integrations.size()) sums.resize(integrations.size());
    for (std::size_t index = 0; index < integrations.size(); ++index) {
      if (!integrations[index].striped) continue;
      sums[index].start(pass.plan.integrations[index], *integrations[index].striped, stripe);
      linear_.push_back({index, &sums[index]});
    }
  }

  void run() {
    const Stripes& stripes = pass_.prepared.stripes;
    for (std::size_t tile = stripes.first_tile(stripe_); tile < stripes.end_tile(stripe_); ++tile) {
      covering_.clear();
      for (const Linear& linear : linear_) {
        if (linear.sums->covers(tile)) covering_.push_back(linear.sums);
      }
      const std::uint8_t* mask = scratch_.mask_of(pass_.plan.mask, tile);
      for (std::size_t lane = 0; lane < frames_; ++lane) {
        read_tile(tile, lane, mask);
        if (!covering_.empty()) look_ahead(tile, lane);
      }
      if (!covering_.empty()) sum_tile(tile);
    }
    // Stripes start with different frames, so that they seldom wait for each other.
    for (std::size_t step = 0; step < frames_; ++step) add_to_totals((stripe_ + step) % frames_);
  }

 private:
  struct Linear {
    std::size_t integration;
    StripeSums* sums;
  };

  void read_tile(std::size_t tile, std::size_t lane, const std::uint8_t* mask) {
    ScreenedTile& screened = scratch_.screened[lane];
    screened.nonzero = 0;
    const std::byte* pixels = pass_.wave.tile(first_frame_ + lane, tile, scratch_.pixels.data());
    const bool refuses_negatives = pass_.rule.values().refuses_negatives;
    if (pixels == nullptr || (covering_.empty() && !pass_.plan.statistics_cut && !refuses_negatives)) return;
    screen_tile(pixels, mask, pass_.rule, screened);
    if (refuses_negatives) note_unexplained(lane, pixels);
    for (StripeSums* sums : covering_) sums->add_remainder(tile, lane, pixels, screened, pass_.rule);
    if (pass_.plan.statistics_cut) add_statistics(lane, pixels, *pass_.plan.statistics_cut);
  }

  /// Where the pixels will likely be visited one by one, their weights can come while the next frame is decoded.
  void look_ahead(std::size_t tile, std::size_t lane) {
    const std::size_t nonzero = scratch_.screened[lane].nonzero;
    listed_[lane] = {};
    if (nonzero > 0 && nonzero * frames_ < few_pixels) list_pixels(lane);
    for (const StripeSums* sums : covering_) {
      sums->prefetch_index(tile, listed_[lane]);
      if (lane > 0) sums->prefetch_entries(tile, listed_[lane - 1]);
      if (lane + 1 == frames_) sums->prefetch_entries(tile, listed_[lane]);
    }
  }

  void list_pixels(std::size_t lane) {
    listed_[lane] = list_above(scratch_.screened[lane].counts, 0, scratch_.indices[lane]);
  }

  void note_unexplained(std::size_t lane, const std::byte* pixels) {
    for (const std::uint16_t pixel : scratch_.screened[lane].exceptions()) {
      const auto count = static_cast<double>(pass_.rule.count_at(pixels, pixel));
      others_[lane].has_unexplained |= pass_.rule.values().is_unexplained(count);
    }
  }

  void add_statistics(std::size_t lane, const std::byte* pixels, double cut) {
    const ScreenedTile& screened = scratch_.screened[lane];
    if (screened.nonzero > 0) add_totals(screened.counts, threshold_for(cut), counts_[lane]);
    for (const std::uint16_t pixel : screened.exceptions()) {
      const std::int64_t count = pass_.rule.count_at(pixels, pixel);
      const OtherPixels valid{.valid = 1, .above = static_cast<double>(count) > cut, .total = count, .maximum = count};
      others_[lane].add(pass_.rule.valid_count(count) ? valid : OtherPixels{.flagged = 1});
    }
  }

  void sum_tile(std::size_t tile) {
    static const TileCounts zeros{};
    std::array<const TileCounts*, lanes> counts{};
    counts.fill(&zeros);
    std::size_t nonzero = 0;
    std::size_t busy_lanes = 0;
    for (std::size_t lane = 0; lane < frames_; ++lane) {
      if (scratch_.screened[lane].nonzero == 0) continue;
      counts[lane] = &scratch_.screened[lane].counts;
      nonzero += scratch_.screened[lane].nonzero;
      ++busy_lanes;
    }
    if (nonzero >= few_pixels && busy_lanes > 1) {
      interleave(counts, scratch_.interleaved);
      for (StripeSums* sums : covering_) sums->add_lanes(tile, scratch_.interleaved);
      return;
    }
    for (std::size_t lane = 0; lane < frames_; ++lane) sum_tile_of(tile, lane);
  }

  void sum_tile_of(std::size_t tile, std::size_t lane) {
    const ScreenedTile& screened = scratch_.screened[lane];
    if (screened.nonzero >= few_pixels) {
      for (StripeSums* sums : covering_) sums->add_lane(tile, lane, screened.counts);
    } else if (screened.nonzero > 0) {
      if (listed_[lane].empty()) {
        list_pixels(lane);
        for (const StripeSums* sums : covering_) sums->prefetch_entries(tile, listed_[lane]);
      }
      for (StripeSums* sums : covering_) sums->add_pixels(tile, lane, screened.counts, listed_[lane]);
    }
  }

  void add_to_totals(std::size_t lane) {
    FrameTotals& totals = pass_.totals[first_frame_ + lane];
    const std::scoped_lock lock(totals.mutex);
    for (const Linear& linear : linear_) linear.sums->add_to(lane, totals.integrations[linear.integration]);
    totals.counts.total += counts_[lane].total;
    totals.counts.maximum = std::max(totals.counts.maximum, counts_[lane].maximum);
    totals.counts.above += counts_[lane].above;
    totals.others.add(others_[lane]);
  }

  const TilePass& pass_;
  std::size_t first_frame_;
  std::size_t frames_;
  std::size_t stripe_;
  TileScratch& scratch_ = TileScratch::of_this_thread();
  std::vector<Linear> linear_;
  /// Those with entries in the current tile.
  std::vector<StripeSums*> covering_;
  /// The current tile's pixels that have counts; empty until listed.
  std::array<std::span<const std::uint16_t>, lanes> listed_{};
  std::array<CountTotals, lanes> counts_{};
  std::array<OtherPixels, lanes> others_{};
};

}  // namespace

void TilePass::run(ThreadPool& threads) const {
  const std::size_t groups = divide_up(wave.size(), lanes);
  threads.for_each(groups * prepared.stripes.count(),
                   [&](std::size_t task) { StripeTask(*this, task % groups * lanes, task / groups).run(); });
}

}  // namespace ringstream::cpu
