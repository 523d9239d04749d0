#include "storage/images/samples.hpp"

#include <zlib.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/errors.hpp"

namespace ringstream::images {
namespace {

double half_precision_value(std::uint64_t bits) {
  const auto exponent = static_cast<int>(bits >> 10U & 31U);
  const auto fraction = static_cast<double>(bits & 1023U);
  double magnitude = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 31) magnitude = fraction == 0 ? HUGE_VAL : std::numeric_limits<double>::quiet_NaN();
  return bits >> 15U != 0 ? -magnitude : magnitude;
}

}  // namespace

bool SampleType::supported() const {
  return std::has_single_bit(bytes) && bytes <= 8 && (kind == 'u' || kind == 'i' || (kind == 'f' && bytes > 1));
}

double SampleType::decode(const char* sample) const {
  std::uint64_t bits = 0;
  for (std::size_t index = 0; index < bytes; ++index) {
    bits = bits << 8U | static_cast<unsigned char>(sample[big_endian ? index : bytes - 1 - index]);
  }
  if (kind == 'u') return static_cast<double>(bits);
  const std::size_t unused = 64 - 8 * bytes;
  if (kind == 'i') return static_cast<double>(static_cast<std::int64_t>(bits << unused) >> unused);
  if (bytes == 2) return half_precision_value(bits);
  return bytes == 4 ? std::bit_cast<float>(static_cast<std::uint32_t>(bits)) : std::bit_cast<double>(bits);
}

Shape checked_shape(std::uint64_t rows, std::uint64_t columns) {
  const Shape shape{.rows = rows, .columns = columns};
  if (rows == 0 || columns == 0 || rows > max_frame_pixels / columns) {
    throw InputError("an image of {}; expected 1 to {} pixels", to_string(shape), max_frame_pixels);
  }
  return shape;
}

Image<double> decode_samples(Shape shape, SampleType type, std::string_view samples) {
  Image<double> image(shape);
  for (std::size_t pixel = 0; pixel < shape.pixels(); ++pixel)
    image.values[pixel] = type.decode(&samples[pixel * type.bytes]);
  return image;
}

ByteReader::ByteReader(const std::string& file) : stream_(gzopen(file.c_str(), "rbe"), gzclose) {
  if (!stream_) throw InputError("{}", std::strerror(errno));
}

std::string ByteReader::read_up_to(std::size_t count) {
  std::string bytes;
  while (bytes.size() < count) {
    const std::size_t done = bytes.size();
    bytes.resize(done + std::min<std::size_t>(count - done, 1U << 20U));
    const int got = gzread(stream_.get(), &bytes[done], static_cast<unsigned>(bytes.size() - done));
    if (got < 0) {
      int code = 0;
      gzerror(stream_.get(), &code);
      throw InputError("{}", code == Z_ERRNO ? std::strerror(errno) : "its gzip compression is damaged");
    }
    bytes.resize(done + static_cast<std::size_t>(got));
    if (got == 0) break;
  }
  return bytes;
}

std::string ByteReader::read(std::size_t count, std::string_view what) {
  std::string bytes = read_up_to(count);
  if (bytes.size() < count)
    throw InputError("cut short: {} of the {} bytes of {} are there", bytes.size(), count, what);
  return bytes;
}

void ByteReader::rewind() { gzrewind(stream_.get()); }

}  // namespace ringstream::images
