#include <tiffio.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdarg>
#include <cstdio>
#include <memory>
#include <mutex>

#include "core/buffer.hpp"
#include "core/log.hpp"
#include "storage/images/formats.hpp"

namespace ringstream::images {
namespace {

thread_local std::array<char, 256> last_tiff_error{};

void keep_tiff_error(const char* /*module*/, const char* format, va_list arguments) {
  std::vsnprintf(last_tiff_error.data(), last_tiff_error.size(), format, arguments);
}

template <typename T>
T tiff_field(TIFF* tiff, std::uint32_t tag, T otherwise) {
  T value{};
  return TIFFGetField(tiff, tag, &value) == 1 ? value : otherwise;
}

/// How the pixels of a decoded strip or tile are laid out.
struct TiffPixels {
  explicit TiffPixels(TIFF* tiff)
      : bits(tiff_field<std::uint16_t>(tiff, TIFFTAG_BITSPERSAMPLE, 1)),
        channels(tiff_field<std::uint16_t>(tiff, TIFFTAG_SAMPLESPERPIXEL, 1)),
        inverted(bits == 1 && tiff_field<std::uint16_t>(tiff, TIFFTAG_PHOTOMETRIC, 1) == PHOTOMETRIC_MINISWHITE) {
    const auto format = tiff_field<std::uint16_t>(tiff, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT);
    type = {.kind = format <= SAMPLEFORMAT_VOID ? "uuifu"[format] : '?',
            .bytes = std::max<std::size_t>(bits / 8, 1),
            .big_endian = std::endian::native == std::endian::big};
    if (!type.supported() || !std::has_single_bit(bits)) {
      throw InputError("TIFF samples of {} bits and format {}; expected integers or floats of 1 to 64 bits", bits,
                       format);
    }
    if (channels > 1 && (bits < 8 || tiff_field<std::uint16_t>(tiff, TIFFTAG_PLANARCONFIG, 1) != PLANARCONFIG_CONTIG)) {
      throw InputError("a TIFF of {} separate channels; expected one", channels);
    }
  }

  [[nodiscard]] std::size_t row_bytes(std::size_t columns) const { return (columns * channels * bits + 7) / 8; }

  [[nodiscard]] double value(const char* row, std::size_t column) const {
    if (bits < 8) {
      const unsigned byte = static_cast<unsigned char>(row[column * bits / 8]);
      return (byte >> (8 - bits - column * bits % 8) & ((1U << bits) - 1)) ^ static_cast<unsigned>(inverted);
    }
    const char* pixel = row + column * channels * type.bytes;
    // Paint programs save grey as three equal colours, perhaps with an opacity.
    if (channels >= 3 && !std::equal(pixel, pixel + 2 * type.bytes, pixel + type.bytes)) {
      throw InputError("a TIFF in colour; expected one value for each pixel");
    }
    return type.decode(pixel);
  }

  std::size_t bits;
  std::size_t channels;
  bool inverted;
  SampleType type;
};

/// Before memory is taken for sizes that only the header vouches for. Compression sets no such bound: an empty mask
/// can take a bit for each row.
void check_tiff_claims(TIFF* tiff, Shape shape, Shape block, const TiffPixels& pixels) {
  constexpr std::size_t usual_tile_pixels = std::size_t{2048} * 2048;
  if (block.pixels() > std::max(4 * shape.pixels(), usual_tile_pixels)) {
    throw InputError("a damaged TIFF: its tiles of {} are far larger than its {}", to_string(block), to_string(shape));
  }
  const std::uint64_t file_bytes = TIFFGetSizeProc(tiff)(TIFFClientdata(tiff));
  const std::size_t image_bytes = shape.rows * pixels.row_bytes(shape.columns);
  if (tiff_field<std::uint16_t>(tiff, TIFFTAG_COMPRESSION, COMPRESSION_NONE) == COMPRESSION_NONE &&
      image_bytes > file_bytes) {
    throw InputError("a damaged TIFF: it is cut short, with {} bytes for an image of {}", file_bytes, image_bytes);
  }
}

}  // namespace

Image<double> read_tiff(const std::string& file) {
  static std::once_flag quiet;
  std::call_once(quiet, [] {
    TIFFSetErrorHandler(keep_tiff_error);
    TIFFSetWarningHandler(nullptr);
  });
  const std::unique_ptr<TIFF, void (*)(TIFF*)> owner(TIFFOpen(file.c_str(), "rm"), TIFFClose);
  TIFF* tiff = owner.get();
  if (tiff == nullptr) throw InputError("a damaged TIFF: {}", last_tiff_error.data());
  if (TIFFLastDirectory(tiff) == 0) log::warning("{} has several pages; the first is used", file);

  const auto size = [&](std::uint32_t tag) -> std::size_t { return tiff_field<std::uint32_t>(tiff, tag, UINT32_MAX); };
  Image<double> image;
  const Shape shape = image.shape = checked_shape(size(TIFFTAG_IMAGELENGTH), size(TIFFTAG_IMAGEWIDTH));
  const bool tiled = TIFFIsTiled(tiff) != 0;
  const Shape block = tiled ? checked_shape(size(TIFFTAG_TILELENGTH), size(TIFFTAG_TILEWIDTH))
                            : checked_shape(std::min(size(TIFFTAG_ROWSPERSTRIP), shape.rows), shape.columns);
  const TiffPixels pixels(tiff);
  if (pixels.channels > 4) throw InputError("a TIFF of {} channels; expected one", pixels.channels);
  check_tiff_claims(tiff, shape, block, pixels);
  const std::size_t row_bytes = pixels.row_bytes(block.columns);
  const Buffer decoded = Buffer::allocate(block.rows * row_bytes);

  std::uint32_t index = 0;
  for (std::size_t top = 0; top < shape.rows; top += block.rows) {
    const std::size_t rows = std::min(block.rows, shape.rows - top);
    for (std::size_t left = 0; left < shape.columns; left += block.columns) {
      const auto read = tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
      if (read(tiff, index++, decoded.data(), static_cast<tmsize_t>(decoded.size())) <
          static_cast<tmsize_t>(rows * row_bytes)) {
        throw InputError("a damaged TIFF: {}", last_tiff_error.data());
      }
      image.values.resize((top + rows) * shape.columns);
      for (std::size_t row = 0; row < rows; ++row) {
        for (std::size_t column = 0; column < std::min(block.columns, shape.columns - left); ++column) {
          image.at(top + row, left + column) = pixels.value(&decoded.as<char>()[row * row_bytes], column);
        }
      }
    }
  }
  return image;
}

}  // namespace ringstream::images
