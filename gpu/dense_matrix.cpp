#include "gpu/dense_matrix.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "core/errors.hpp"

namespace ringstream::gpu {
namespace {

std::vector<std::uint32_t> padded_starts(const BinMajorMatrix& rows) {
  // The kernels' loops count a little beyond the last entry.
  constexpr std::size_t most_entries = UINT32_MAX - 65536;
  std::vector<std::uint32_t> first{0};
  for (std::size_t bin = 0, entries = 0; bin + 1 < rows.first.size(); ++bin) {
    entries += (std::size_t{rows.first[bin + 1]} - rows.first[bin] + group_entries - 1) / group_entries * group_entries;
    if (entries > most_entries) throw InputError("a reduction has too many weights for the GPU");
    first.push_back(static_cast<std::uint32_t>(entries));
  }
  return first;
}

/// A matrix's bins, each padded to whole groups.
struct PaddedBins {
  BinMajorMatrix rows;
  std::vector<std::uint32_t> first = padded_starts(rows);

  /// `visit(bin, entry, source)`, where `source` is the entry's place in `rows`. Padding is left out.
  template <typename Visit>
  void for_each_entry(ThreadPool& pool, Visit visit) const {
    constexpr std::size_t parts = 64;
    const std::size_t bins = first.size() - 1;
    pool.for_each(parts, [&](std::size_t part) {
      for (std::size_t bin = bins * part / parts; bin < bins * (part + 1) / parts; ++bin) {
        for (std::uint32_t source = rows.first[bin]; source < rows.first[bin + 1]; ++source) {
          visit(bin, first[bin] + (source - rows.first[bin]), source);
        }
      }
    });
  }
};

struct StretchMoves {
  std::vector<std::uint32_t> first;
  std::vector<std::uint32_t> to;
  std::vector<std::uint16_t> from;
};

/// A bin's padding goes with its last pixel.
StretchMoves moves_by_stretch(const PaddedBins& bins, std::size_t pixels) {
  const auto for_each_move = [&](auto&& visit) {
    for (std::size_t bin = 0; bin + 1 < bins.first.size(); ++bin) {
      std::uint32_t source = bins.rows.first[bin];
      const std::uint32_t end = bins.rows.first[bin + 1];
      for (std::uint32_t entry = bins.first[bin]; entry < bins.first[bin + 1]; ++entry, ++source) {
        const std::uint32_t pixel = bins.rows.pixel[std::min(source, end - 1)];
        visit(pixel / stretch_pixels, entry, source < end ? pixel % stretch_pixels : stretch_pixels);
      }
    }
  };
  StretchMoves moves{.first = std::vector<std::uint32_t>((pixels + stretch_pixels - 1) / stretch_pixels + 1),
                     .to = std::vector<std::uint32_t>(bins.first.back()),
                     .from = std::vector<std::uint16_t>(bins.first.back())};
  for_each_move(
      [&](std::uint32_t stretch, std::uint32_t /*to*/, std::uint32_t /*from*/) { ++moves.first[stretch + 1]; });
  std::partial_sum(moves.first.begin(), moves.first.end(), moves.first.begin());
  std::vector<std::uint32_t> next = moves.first;
  for_each_move([&](std::uint32_t stretch, std::uint32_t to, std::uint32_t from) {
    moves.to[next[stretch]] = to;
    moves.from[next[stretch]++] = static_cast<std::uint16_t>(from);
  });
  return moves;
}

std::vector<float> negative_shares_of(const PaddedBins& bins, const Image<float>* normalization, ThreadPool& pool) {
  std::vector<double> sums(bins.first.size() - 1);
  bins.for_each_entry(pool, [&](std::size_t bin, std::uint32_t /*entry*/, std::uint32_t source) {
    const double weight = bins.rows.weight[source];
    const double factor = normalization != nullptr ? normalization->values[bins.rows.pixel[source]] : 1;
    if (weight < 0 || factor < 0) sums[bin] += std::fabs(weight * factor);
  });
  return {sums.begin(), sums.end()};
}

bool is_moderate(float value) { return value == 0 || (std::fabs(value) > 0x1p-40F && std::fabs(value) < 0x1p40F); }

}  // namespace

DenseMatrix upload_dense_matrix(const Integration& integration, const Plan& plan, ThreadPool& pool,
                                const std::function<const std::byte*(Bytes)>& upload) {
  const auto on_card = [&]<typename T>(const std::vector<T>& values) {
    return reinterpret_cast<const T*>(upload(std::as_bytes(std::span(values))));
  };
  const PaddedBins bins{.rows = by_bin(*integration.matrix, plan)};
  DenseMatrix matrix{.first = on_card(bins.first),
                     .negative_shares = on_card(negative_shares_of(bins, integration.normalization.get(), pool)),
                     .bins = static_cast<std::uint32_t>(integration.matrix->bins),
                     .entries = bins.first.back(),
                     .errors = integration.errors,
                     .moderate = true};

  const auto by_entry = [&](auto value_of) {
    std::vector<float> values(matrix.entries, 1);
    bins.for_each_entry(pool, [&](std::size_t /*bin*/, std::uint32_t entry, std::uint32_t source) {
      values[matrix.place_of(entry)] = value_of(source);
    });
    return values;
  };
  const auto all_alike = [&](float value) { return EntryValues{on_card(std::vector<float>(4, value)), 0}; };
  const auto upload_image = [&](const Image<float>& image) {
    const std::vector values = by_entry([&](std::uint32_t source) { return image.values[bins.rows.pixel[source]]; });
    matrix.moderate = matrix.moderate && std::ranges::all_of(values, is_moderate);
    return EntryValues{on_card(values), ~0U};
  };
  matrix.normalization = integration.normalization ? upload_image(*integration.normalization) : all_alike(1);
  matrix.dark = integration.dark ? upload_image(*integration.dark) : all_alike(0);
  const bool whole_pixels = std::ranges::all_of(bins.rows.weight, [](float weight) { return weight == 1; });
  const auto weight_of = [&](std::uint32_t source) { return bins.rows.weight[source]; };
  matrix.weight = whole_pixels ? all_alike(1) : EntryValues{on_card(by_entry(weight_of)), ~0U};

  if (integration.linear()) {
    std::vector<std::uint32_t> pixels(matrix.entries, DenseMatrix::no_pixel);
    bins.for_each_entry(pool, [&](std::size_t /*bin*/, std::uint32_t entry, std::uint32_t source) {
      pixels[entry] = bins.rows.pixel[source];
    });
    matrix.pixel = on_card(pixels);
  } else {
    const StretchMoves moves = moves_by_stretch(bins, plan.shape.pixels());
    matrix.first_move = on_card(moves.first);
    matrix.move_to = on_card(moves.to);
    matrix.move_from = on_card(moves.from);
  }
  return matrix;
}

void integrate_dense(const Integration& integration, const DenseMatrix& matrix, const PlainFrames& plain,
                     const BinOutputs& outputs, Workspace& binned, const Stream& stream) {
  if (matrix.bins == 0) return;
  if (integration.linear()) {
    sum_float_frames(plain, matrix, outputs, stream.get());
    return;
  }
  constexpr std::size_t most_bytes = std::size_t{512} << 20U;
  BinnedFrames frames{.type = plain.valid.type, .declined = plain.frames.declined};
  const std::size_t frame_bytes = matrix.entries * (frames.are_short() ? sizeof(std::uint16_t) : sizeof(float));
  const auto at_once = static_cast<std::uint32_t>(std::min<std::size_t>(
      std::bit_floor(std::max<std::size_t>(most_bytes / (frame_bytes + 1), 1)), plain.frames.count));
  frames.counts = binned.reserve(at_once * frame_bytes).data();
  for (; frames.first < plain.frames.count; frames.first += at_once) {
    frames.count = std::min(at_once, plain.frames.count - frames.first);
    order_by_bin(plain, matrix, frames, stream.get());
    if (const auto* quantiles = std::get_if<Quantiles>(&integration.statistic)) {
      quantiles_of_frames(frames, matrix, *quantiles, outputs, stream.get());
    } else {
      const auto* clip = std::get_if<SigmaClip>(&integration.statistic);
      clip_frames(frames, matrix, clip != nullptr ? *clip : SigmaClip{.iterations = 0}, outputs, stream.get());
    }
  }
}

}  // namespace ringstream::gpu
