// Masks, flats and darks.

#include <tiffio.h>
#include <zlib.h>

#include <array>

#include "core/errors.hpp"
#include "protocol/text.hpp"
#include "storage/images/formats.hpp"
#include "tests/fuzz/target.hpp"

namespace ringstream::fuzz {
namespace {

template <Image<double> (*read)(const std::string& path)>
bool run_image(Bytes input) {
  const MemoryFile file(input);
  try {
    const Image<double> image = read(file.path());
    require(!image.empty() && image.values.size() == image.shape.pixels() && image.values.size() <= max_frame_pixels);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

template <Image<double> (*read)(images::ByteReader&)>
Image<double> from_path(const std::string& path) {
  images::ByteReader reader(path);
  return read(reader);
}

std::string seed_samples(std::size_t bytes) {
  std::string samples;
  for (std::size_t index = 0; index < bytes; ++index) samples += static_cast<char>(index * 37 % 5);
  return samples;
}

std::string gzipped(std::string_view bytes) {
  const MemoryFile file;
  gzFile stream = gzopen(file.path().c_str(), "wb");
  gzwrite(stream, bytes.data(), static_cast<unsigned>(bytes.size()));
  gzclose(stream);
  return file.content();
}

std::vector<std::string> npy_seeds() {
  const auto npy = [](std::size_t version, std::string_view type, std::string_view order, std::string_view shape) {
    const std::string header =
        fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}\n", type, order, shape);
    return "\x93NUMPY" + little_endian(version, 2) + little_endian(header.size(), 2 * version) + header +
           seed_samples(6 * static_cast<std::size_t>(type.back() - '0'));
  };
  return {npy(1, "|b1", "False", "(2, 3)"), npy(1, "<f2", "True", "(3, 2)"), npy(2, ">i4", "False", "(1, 2, 3)"),
          gzipped(npy(1, "<f8", "False", "(2, 3)"))};
}

std::vector<std::string> edf_seeds() {
  const auto edf = [](std::string_view fields, std::string_view data) {
    return fmt::format("{{\nDim_1 = 3 ;\nDim_2 = 2 ;\n{}Size = {} ;\n}}\n{}", fields, data.size(), data);
  };
  return {
      edf("", seed_samples(12)), gzipped(edf("DataType = SignedByte ;\nDim_3 = 1 ;\n", seed_samples(6))),
      edf("DataType = FloatValue ;\nByteOrder = HighByteFirst ;\nCompression = gzip ;\n", gzipped(seed_samples(24))),
      "{\r\nEDF_DataFormatVersion = 2.30 ;\r\n}\r\n" + edf("DataType = DoubleValue ;\n", seed_samples(48))};
}

std::vector<std::string> fit2d_seeds() {
  std::string header;
  for (const std::uint32_t word : std::array<std::uint32_t, 6>{'M', 'A', 'S', 'K', 35, 2})
    header += little_endian(word, 4);
  header.resize(1024);
  return {header + seed_samples(16), gzipped(header + seed_samples(16))};
}

/// A small file may rightly hold a huge compressed image, which would only slow the search.
bool run_tiff(Bytes input) {
  const MemoryFile file(input);
  const TIFFErrorHandler handler = TIFFSetErrorHandler(nullptr);
  TIFFSetWarningHandler(nullptr);
  std::uint32_t rows = 0;
  std::uint32_t columns = 0;
  std::uint16_t compression = COMPRESSION_NONE;
  if (TIFF* tiff = TIFFOpen(file.path().c_str(), "rm")) {
    TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &rows);
    TIFFGetField(tiff, TIFFTAG_IMAGEWIDTH, &columns);
    TIFFGetField(tiff, TIFFTAG_COMPRESSION, &compression);
    TIFFClose(tiff);
  }
  TIFFSetErrorHandler(handler);
  const std::size_t pixels = std::size_t{rows} * columns;
  if (compression != COMPRESSION_NONE && pixels > 1U << 16U && pixels <= max_frame_pixels) return false;
  return run_image<images::read_tiff>(input);
}

struct TiffSeed {
  const char* mode = "w";
  int bits = 8;
  int format = SAMPLEFORMAT_UINT;
  int channels = 1;
  int compression = COMPRESSION_NONE;
  bool tiled = false;

  [[nodiscard]] std::string written() const {
    const MemoryFile file;
    TIFF* tiff = TIFFOpen(file.path().c_str(), mode);
    require(tiff != nullptr);
    const std::array<std::pair<std::uint32_t, int>, 8> fields{
        {{TIFFTAG_IMAGEWIDTH, 18},
         {TIFFTAG_IMAGELENGTH, 3},
         {TIFFTAG_BITSPERSAMPLE, bits},
         {TIFFTAG_SAMPLEFORMAT, format},
         {TIFFTAG_SAMPLESPERPIXEL, channels},
         {TIFFTAG_COMPRESSION, compression},
         {TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG},
         {TIFFTAG_PHOTOMETRIC, channels == 1 ? PHOTOMETRIC_MINISWHITE : PHOTOMETRIC_RGB}}};
    for (const auto& [tag, value] : fields) TIFFSetField(tiff, tag, value);
    TIFFSetField(tiff, tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, tiled ? 16 : 2);
    if (tiled) TIFFSetField(tiff, TIFFTAG_TILEWIDTH, 16);
    for (std::uint32_t index = 0; index < 2; ++index) {
      std::string block(static_cast<std::size_t>(tiled ? TIFFTileSize(tiff) : TIFFStripSize(tiff)), '\5');
      (tiled ? TIFFWriteEncodedTile : TIFFWriteEncodedStrip)(tiff, index, block.data(), std::ssize(block));
    }
    TIFFClose(tiff);
    return file.content();
  }
};

std::vector<std::string> tiff_seeds() {
  return {TiffSeed{}.written(),
          TiffSeed{.bits = 1, .compression = COMPRESSION_PACKBITS}.written(),
          TiffSeed{.bits = 1, .compression = COMPRESSION_CCITTFAX4}.written(),
          TiffSeed{.channels = 3, .compression = COMPRESSION_LZW}.written(),
          TiffSeed{.mode = "wb", .bits = 16, .format = SAMPLEFORMAT_INT}.written(),
          TiffSeed{"w8", 32, SAMPLEFORMAT_IEEEFP, 1, COMPRESSION_ADOBE_DEFLATE, true}.written()};
}

}  // namespace

std::vector<Target> image_targets() {
  return {{"npy", run_image<from_path<images::read_npy>>, npy_seeds},
          {"edf", run_image<from_path<images::read_edf>>, edf_seeds},
          {"fit2d", run_image<from_path<images::read_fit2d_mask>>, fit2d_seeds},
          {"tiff", run_tiff, tiff_seeds}};
}

}  // namespace ringstream::fuzz
