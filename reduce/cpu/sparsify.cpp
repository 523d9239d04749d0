#include "reduce/cpu/sparsify.hpp"

#include "reduce/cpu/tile_scratch.hpp"

namespace ringstream::cpu {
namespace {

/// In order, unmasked pixels among which are all that are valid and above the cut.
std::span<const std::uint16_t> sparse_candidates(const std::byte* pixels, const std::uint8_t* mask,
                                                 const PixelRule& rule, double cut, TileScratch& scratch,
                                                 TileIndices& storage) {
  auto end = storage.begin();
  if (!rule.values().are_counts() || cut < 0) {
    for (std::uint16_t pixel = 0; pixel < std::uint16_t{tile_pixels}; ++pixel) {
      if (mask[pixel] == 0) *end++ = pixel;
    }
  } else {
    ScreenedTile& screened = scratch.screened.front();
    screen_tile(pixels, mask, rule, screened);
    const auto above = list_above(screened.counts, threshold_for(cut), scratch.indices[0]);
    const auto exceptions = screened.exceptions();
    end = std::merge(above.begin(), above.end(), exceptions.begin(), exceptions.end(), end);
  }
  return {storage.begin(), end};
}

void sparsify_tile(const std::byte* pixels, std::size_t tile, const Mask& mask, const PixelRule& rule, double cut,
                   Sparsifier::Part& part) {
  TileScratch& scratch = TileScratch::of_this_thread();
  TileIndices storage;
  const auto candidates = sparse_candidates(pixels, scratch.mask_of(mask, tile), rule, cut, scratch, storage);
  visit_pixel_type(rule.type(), [&]<typename T>(T /*zero*/) {
    part.values.resize((part.indices.size() + candidates.size()) * sizeof(T));
    for (const std::uint16_t pixel : candidates) {
      const T value = reinterpret_cast<const T*>(pixels)[pixel];
      if (!rule.values().contains(value) || !(value > cut)) continue;
      std::memcpy(&part.values[part.indices.size() * sizeof(T)], &value, sizeof(T));
      part.indices.push_back(static_cast<std::uint32_t>(tile * tile_pixels + pixel));
    }
    part.values.resize(part.indices.size() * sizeof(T));
  });
}

}  // namespace

SparseFrames Sparsifier::run(const Plan& plan, const Batch& batch, double cut, Wave& wave, Resources& resources) {
  const PixelRule rule(batch);
  const Stripes stripes(plan.shape.pixels(), resources.threads.threads());
  const std::size_t frames = batch.chunks.size();
  if (parts_.size() < frames * stripes.count()) parts_.resize(frames * stripes.count());

  SparseFrames result;
  const std::size_t wave_size = wave.useful_size(batch.format, 0);
  for (std::size_t first = 0; first < frames; first += wave_size) {
    wave.open(batch.format, std::span(batch.chunks).subspan(first, std::min(wave_size, frames - first)), false);
    resources.threads.for_each(wave.size() * stripes.count(), [&](std::size_t task) {
      const std::size_t stripe = task % stripes.count();
      Part& part = parts_[first * stripes.count() + task];
      part.indices.clear();
      part.values.clear();
      for (std::size_t tile = stripes.first_tile(stripe); tile < stripes.end_tile(stripe); ++tile) {
        const std::byte* pixels = wave.tile(task / stripes.count(), tile, TileScratch::of_this_thread().pixels.data());
        if (pixels != nullptr) sparsify_tile(pixels, tile, plan.mask, rule, cut, part);
      }
    });
    for (std::size_t frame = 0; frame < wave.size(); ++frame) result.faults.push_back(wave.fault(frame));
  }

  std::vector<std::uint64_t> starts{0};
  for (std::size_t part = 0; part < frames * stripes.count(); ++part) {
    const bool sound = result.faults[part / stripes.count()] == ChunkFault::none;
    starts.push_back(starts.back() + (sound ? parts_[part].indices.size() : 0));
  }
  for (std::size_t frame = 0; frame <= frames; ++frame) result.first.push_back(starts[frame * stripes.count()]);
  const std::size_t value_bytes = size_of(batch.format.type);
  result.indices = resources.buffers.allocate(starts.back() * sizeof(std::uint32_t));
  result.values = resources.buffers.allocate(starts.back() * value_bytes);
  resources.threads.for_each(frames * stripes.count(), [&](std::size_t part) {
    const std::size_t size = starts[part + 1] - starts[part];
    std::copy_n(parts_[part].indices.data(), size, result.indices.as<std::uint32_t>().data() + starts[part]);
    std::copy_n(parts_[part].values.data(), size * value_bytes, result.values.data() + starts[part] * value_bytes);
  });
  return result;
}

}  // namespace ringstream::cpu
