#pragma once

// Made-up frames, chunks and plans.

#include <functional>
#include <string>

#include "tests/unit/engine/reference.hpp"

namespace ringstream::testing {

inline constexpr std::array pixel_types{DataType::uint8, DataType::uint16, DataType::uint32,
                                        DataType::int16, DataType::int32,  DataType::float32};
inline constexpr std::array codecs{Codec::raw, Codec::bitshuffle_lz4, Codec::bitshuffle_zstd, Codec::lz4_block,
                                   Codec::lz4_hdf5};

/// Several tiles, a short last block and a raw tail.
inline constexpr Shape odd_shape{131, 157};
/// Two blocks of uint8 and a tail.
inline constexpr Shape brief_shape{83, 101};

std::string text_of(const FrameFormat& format);

/// SplitMix64, so that every platform tests the same data.
class Random {
 public:
  std::uint64_t next();
  std::size_t below(std::size_t bound) { return next() % bound; }
  double between(double low, double high) { return low + (high - low) * static_cast<double>(next() >> 11U) * 0x1p-53; }
  bool chance(double probability) { return between(0, 1) < probability; }

 private:
  std::uint64_t state_ = 0;
};

enum class Content : std::uint8_t {
  noise,           ///< Tens of counts, with a few bright spots and flags.
  sparse,          ///< Nearly all zero.
  zero,            ///< All zero.
  incompressible,  ///< Random bits.
  periodic,        ///< Long matches that overlap themselves.
  patchy,          ///< Stretches of all the others, and of flags.
  flagged,         ///< No valid pixel.
};
inline constexpr std::array contents{Content::noise,    Content::sparse, Content::zero,   Content::incompressible,
                                     Content::periodic, Content::patchy, Content::flagged};

struct Frames {
  FrameFormat format;
  std::optional<std::uint32_t> saturation;
  std::size_t block_bytes = default_block_bytes;
  std::vector<ByteVector> pixels;
  std::vector<ByteVector> chunks;
  std::vector<ChunkFault> faults;
  /// Random bits make negative integers of any size.
  PixelMeaning meaning{.negatives = format.type == DataType::int16 || format.type == DataType::int32
                                        ? Negatives::flags
                                        : Negatives::unknown};
  /// Replaces the usual rule.
  std::function<bool(double value)> is_flag;

  /// NaN stands for a flag.
  Frames& add(const std::function<double(std::size_t pixel)>& count);
  Frames& add(Content content, Random& random, std::size_t repeats = 1);
  /// Goes round `contents`.
  Frames& add_mixed(std::size_t count, Random& random);
  /// Expects of it what `decode_chunk` makes of it.
  Frames& add_chunk(const ByteVector& chunk);

  [[nodiscard]] Batch batch() const;
  /// With NaN for flagged pixels.
  [[nodiscard]] std::vector<double> counts(std::size_t frame) const;
};

/// A valid chunk of random LZ4 sequences, with lengths and offsets that no compressor would choose.
ByteVector contrived_chunk(const FrameFormat& format, Random& random, std::size_t block_bytes = default_block_bytes);
/// Truncated, extended, and with changed headers, lengths, tokens and offsets. A few may still be valid.
std::vector<ByteVector> damaged_copies(const FrameFormat& format, const ByteVector& chunk, std::size_t random_changes,
                                       Random& random);
/// A sound LZ4 chunk with one block's sequences changed, within sound framing. Most changes keep the block's
/// length, and put an offset or the block's end on either side of what is legal.
ByteVector with_changed_sequences(const FrameFormat& format, const ByteVector& chunk, Random& random);

using PixelWeights = std::vector<std::pair<std::size_t, double>>;

/// `weights` gives a pixel's bins and weights.
std::shared_ptr<const SparseMatrix> make_matrix(Shape shape, std::size_t bins,
                                                const std::function<PixelWeights(std::size_t pixel)>& weights);
/// Rings, whose pixels are split over two bins or not. The last bin is empty.
std::shared_ptr<const SparseMatrix> ring_matrix(Shape shape, std::size_t bins, bool split = true);
/// Up to four entries a pixel, in any bins.
std::shared_ptr<const SparseMatrix> scattered_matrix(Shape shape, std::size_t bins, Random& random);
std::shared_ptr<const Image<float>> random_image(Shape shape, double low, double high, Random& random);

/// A gap, some dead pixels, and no integration.
std::shared_ptr<Plan> masked_plan(Shape shape, Random& random);
/// Three linear integrations that use every option between them, and statistics.
std::shared_ptr<Plan> linear_plan(Shape shape, Random& random);
/// The same, with one of each kind of non-linear integration.
std::shared_ptr<Plan> mixed_plan(Shape shape, Random& random);

}  // namespace ringstream::testing
