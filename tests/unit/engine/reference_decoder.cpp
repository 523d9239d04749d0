#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "tests/unit/engine/reference.hpp"

namespace ringstream::testing {
namespace {

class ByteReader {
 public:
  explicit ByteReader(Bytes bytes) : rest_(bytes) {}

  [[nodiscard]] bool done() const { return rest_.empty(); }

  Bytes take(std::size_t size) {
    if (size > rest_.size()) throw std::out_of_range("the data ends early");
    const Bytes taken = rest_.first(size);
    rest_ = rest_.subspan(size);
    return taken;
  }

  std::size_t big_endian(std::size_t size) {
    std::size_t value = 0;
    for (const std::byte byte : take(size)) value = value * 256 + std::to_integer<std::size_t>(byte);
    return value;
  }

  std::size_t lz4_length(std::size_t nibble) {
    std::size_t length = nibble;
    for (std::size_t more = nibble == 15 ? 255 : 0; more == 255; length += more) more = big_endian(1);
    return length;
  }

 private:
  Bytes rest_;
};

void append_bytes(ByteVector& to, Bytes bytes) { to.insert(to.end(), bytes.begin(), bytes.end()); }

}  // namespace

std::optional<ByteVector> naive_lz4(Bytes block, std::size_t size) {
  ByteReader reader(block);
  ByteVector output;
  try {
    while (true) {
      const std::size_t token = reader.big_endian(1);
      append_bytes(output, reader.take(reader.lz4_length(token / 16)));
      if (reader.done()) break;
      std::size_t offset = reader.big_endian(1);
      offset += 256 * reader.big_endian(1);
      if (offset == 0 || offset > output.size()) return std::nullopt;
      const std::size_t match = reader.lz4_length(token % 16) + 4;
      // The format starts no match in the last twelve bytes, and ends a block with five literals.
      if (output.size() + 12 > size || output.size() + match + 5 > size) return std::nullopt;
      for (std::size_t left = match; left > 0; --left) output.push_back(output[output.size() - offset]);
    }
  } catch (const std::out_of_range&) {
    return std::nullopt;
  }
  return output.size() == size ? std::optional(output) : std::nullopt;
}

ByteVector naive_unshuffle(Bytes planes, std::size_t element_bytes) {
  const std::size_t elements = planes.size() / element_bytes;
  ByteVector output(planes.size());
  for (std::size_t element = 0; element < elements; ++element) {
    for (std::size_t bit = 0; bit < 8 * element_bytes; ++bit) {
      const std::byte value = planes[bit * elements / 8 + element / 8] >> (element % 8) & std::byte{1};
      output[element * element_bytes + bit / 8] |= value << (bit % 8);
    }
  }
  return output;
}

ByteVector naive_decode(const FrameFormat& format, Bytes chunk) {
  if (format.codec == Codec::lz4_block) return naive_lz4(chunk, format.frame_bytes()).value();
  const bool shuffled = format.codec == Codec::bitshuffle_lz4;
  const std::size_t unit = shuffled ? 8 * size_of(format.type) : 1;
  ByteReader reader(chunk);
  const std::size_t total = reader.big_endian(8);
  const std::size_t block_bytes = reader.big_endian(4);
  ByteVector output;
  while (total - output.size() >= unit) {
    const std::size_t size = std::min(block_bytes, (total - output.size()) / unit * unit);
    const Bytes block = reader.take(reader.big_endian(4));
    if (shuffled) {
      append_bytes(output, naive_unshuffle(naive_lz4(block, size).value(), size_of(format.type)));
    } else if (block.size() == size) {
      append_bytes(output, block);
    } else {
      append_bytes(output, naive_lz4(block, size).value());
    }
  }
  append_bytes(output, reader.take(total - output.size()));
  if (!reader.done()) throw std::length_error("bytes follow the frame");
  return output;
}

double element_at(Bytes array, DataType type, std::size_t index) {
  return visit_type(type, [&](auto value) {
    std::memcpy(&value, array.data() + index * sizeof value, sizeof value);
    return static_cast<double>(value);
  });
}

std::vector<double> counts_of(Bytes pixels, DataType type, std::optional<std::uint32_t> saturation) {
  const double all_ones = std::ldexp(1.0, 8 * static_cast<int>(size_of(type))) - 1;
  std::vector<double> counts(pixels.size() / size_of(type));
  for (std::size_t index = 0; index < counts.size(); ++index) {
    const double count = element_at(pixels, type, index);
    const bool flagged =
        type == DataType::float32 ? !std::isfinite(count) || count == 0x1p32 : count < 0 || count >= all_ones - 1;
    counts[index] = flagged || (saturation && count > *saturation) ? NAN : count;
  }
  return counts;
}

}  // namespace ringstream::testing
