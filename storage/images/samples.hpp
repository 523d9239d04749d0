#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "core/image.hpp"

struct gzFile_s;

// What the image formats share. Errors are `InputError`s that leave the file's name to the caller.
namespace ringstream::images {

inline constexpr std::size_t most_header_bytes = std::size_t{1} << 20U;

/// How a number is stored.
struct SampleType {
  /// NumPy's letter: 'u', 'i' or 'f'.
  char kind = 'u';
  std::size_t bytes = 1;
  bool big_endian = false;

  [[nodiscard]] bool supported() const;
  [[nodiscard]] double decode(const char* sample) const;
};

/// Refuses an empty or impossibly large image.
Shape checked_shape(std::uint64_t rows, std::uint64_t columns);

/// `samples` holds exactly the image, row after row.
Image<double> decode_samples(Shape shape, SampleType type, std::string_view samples);

/// Reads a file from its start, through gzip if it is compressed.
class ByteReader {
 public:
  explicit ByteReader(const std::string& file);

  /// Fewer at the end of the file. Memory grows only as bytes arrive.
  std::string read_up_to(std::size_t count);
  /// `what` names them if the file ends first.
  std::string read(std::size_t count, std::string_view what);
  void rewind();

 private:
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> stream_;
};

}  // namespace ringstream::images
