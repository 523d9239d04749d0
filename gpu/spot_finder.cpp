#include "gpu/spot_finder.hpp"

#include <numeric>

#include "gpu/kernels/spot_search.hpp"

namespace ringstream::gpu {

SpotFinder::SpotFinder(int ordinal, const Stream& stream)
    : stream_(stream),
      strong_(ordinal, Memory::device),
      counts_(ordinal, Memory::device),
      counts_on_host_(ordinal, Memory::host),
      spots_(ordinal, Memory::device),
      spots_on_host_(ordinal, Memory::host) {}

void SpotFinder::find(const Plan& plan, const PlainFrames& plain, std::size_t first, BatchResult& result) {
  const std::size_t frames = plain.frames.count;
  for (std::size_t index = 0; index < plan.spot_searches.size(); ++index) {
    const SpotSearch& search = *plan.spot_searches[index];
    SpotWork work{plain.frames, plain.unmasked, SpotRule(search, plain.valid), static_cast<int>(plan.shape.rows),
                  static_cast<int>(plan.shape.columns)};
    work.strong = strong_.array<std::uint32_t>(frames * plan.shape.rows * work.row_words()).data();
    const Buffer counts_on_card = counts_.reserve(frames * (1 + plan.shape.rows) * sizeof(std::uint32_t));
    work.frame_counts = counts_on_card.as<std::uint32_t>().data();
    work.row_counts = work.frame_counts + frames;
    const std::span counts = counts_on_host_.array<std::uint32_t>(frames);
    stream_.clear(counts_on_card.slice(0, counts.size_bytes()));
    count_spots(work, stream_.get());
    stream_.copy(counts.data(), work.frame_counts, counts.size_bytes());
    stream_.finish();

    const std::span spots = spots_on_host_.array<Spot>(std::accumulate(counts.begin(), counts.end(), std::size_t{0}));
    if (!spots.empty()) {
      Spot* const on_card = spots_.array<Spot>(spots.size()).data();
      list_spots(work, on_card, stream_.get());
      stream_.copy(spots.data(), on_card, spots.size_bytes());
      stream_.finish();
    }
    const Spot* next = spots.data();
    for (std::size_t frame = 0; frame < frames; next += counts[frame++]) {
      result.spots[index][first + frame] =
          std::make_shared<FrameSpots>(std::vector(next, next + counts[frame]), search.max_spots);
    }
  }
}

void forget_spots_of_faults(BatchResult& result) {
  for (auto& frames : result.spots) {
    for (std::size_t frame = 0; frame < frames.size(); ++frame) {
      if (result.faults[frame] != ChunkFault::none) frames[frame] = nullptr;
    }
  }
}

}  // namespace ringstream::gpu
