#include "pipeline/files/mask_check.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/errors.hpp"
#include "reduce/recipe/mask_fit.hpp"

namespace ringstream::files {
namespace {

template <typename Pixel>
bool marks_dead_pixel(Pixel value) {
  if constexpr (std::is_unsigned_v<Pixel>) {
    return value >= std::numeric_limits<Pixel>::max() - 1;
  } else {
    return value == -1 || value == -2 || std::isnan(static_cast<double>(value));
  }
}

/// Nothing if the frame cannot be read, which the reduction itself will report.
std::optional<Mask> markers_in_frame(const FrameFile& file, std::uint64_t number) {
  const std::shared_ptr<Engine> engine = make_cpu_engine(1);
  const std::vector<ReadFrame> read = ChunkReader(file, {number, number + 1}, {0}, *engine, 1).next();
  if (read.empty() || read.front().missing) return std::nullopt;
  const ChannelImage& image = read.front().frame.channels.front();
  const DenseFrames dense =
      engine->make_worker()->decompress({.format = image.format, .chunks = {image.chunk}}, Memory::host);
  if (dense.faults.front() != ChunkFault::none) return std::nullopt;
  Mask markers(image.format.shape);
  visit_type(image.format.type, [&]<typename Pixel>(Pixel) {
    std::ranges::transform(dense.pixels.as<const Pixel>().first(markers.values.size()), markers.values.begin(),
                           marks_dead_pixel<Pixel>);
  });
  return markers;
}

}  // namespace

void require_upright_mask(const FrameFile& file, FrameRange range, const ReductionRequest& request) {
  if (!request.mask || request.mask_is_upright || file.header()->shape != request.mask.image->shape) return;
  const Mask mask = upside_down_if(request.flip_rows, *request.mask.image);
  const auto check = [&](const Mask& dead, std::string_view what) {
    if (dead.shape != mask.shape || !fits_only_upside_down(mask, dead)) return;
    throw InputError("{}: {} fits {} only the other way up; {}", file.location(), request.mask.origin, what,
                     advice_on_mask_flip);
  };
  if (const auto& own = file.header()->channels.front().mask) check(*own, "the detector's own mask");
  if (const std::optional<Mask> markers = markers_in_frame(file, range.first)) {
    check(*markers, "the gaps and bad pixels of the first frame");
  }
}

}  // namespace ringstream::files
