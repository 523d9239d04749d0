#include <zlib.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <map>

#include "storage/images/formats.hpp"

namespace ringstream::images {
namespace {

/// Keys and values in lower case and without spaces, since writers differ in both.
class EdfHeader {
 public:
  explicit EdfHeader(ByteReader& file) {
    std::string text;
    // It closes with a brace at the end of a line. One inside a value does not count.
    while (!text.ends_with("}\n") && !text.ends_with("}\r\n")) {
      const std::string next = file.read_up_to(1);
      if (next.empty() || text.size() > most_header_bytes)
        throw InputError("starts like EDF, but its header never closes");
      text += next;
    }
    std::string item;
    for (const char letter : text) {
      if (letter == ';' || letter == '\n') {
        const std::size_t equals = item.find('=');
        if (equals != std::string::npos) fields_[item.substr(0, equals)] = item.substr(equals + 1);
        item.clear();
      } else if (letter != '{' && std::isspace(static_cast<unsigned char>(letter)) == 0) {
        item += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
      }
    }
  }

  [[nodiscard]] std::string text(const std::string& key, const char* otherwise = "") const {
    const auto found = fields_.find(key);
    return found == fields_.end() ? otherwise : found->second;
  }

  [[nodiscard]] std::uint64_t number(const std::string& key, const char* otherwise = "") const {
    const std::string digits = text(key, otherwise);
    std::uint64_t value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    if (error != std::errc() || *end != '\0') {
      throw InputError("{} in its EDF header is '{}'; expected a whole number", key, digits);
    }
    return value;
  }

 private:
  std::map<std::string, std::string> fields_;
};

SampleType edf_sample_type(const EdfHeader& header) {
  struct Names {
    char kind;
    std::size_t bytes;
    std::array<std::string_view, 4> names;
  };
  static constexpr std::array<Names, 10> known{{
      {'u', 1, {"unsignedbyte", "unsigned8"}},
      {'i', 1, {"signedbyte", "signed8"}},
      {'u', 2, {"unsignedshort", "unsigned16", "unsignedshortinteger"}},
      {'i', 2, {"signedshort", "signed16"}},
      {'u', 4, {"unsignedinteger", "unsigned32", "unsignedlong"}},
      {'i', 4, {"signedinteger", "signed32", "signedlong"}},
      {'u', 8, {"unsigned64"}},
      {'i', 8, {"signed64"}},
      {'f', 4, {"floatvalue", "float", "float32", "floatieee32"}},
      {'f', 8, {"doublevalue", "double", "floatieee64", "doubleieee64"}},
  }};
  const std::string name = header.text("datatype", "unsignedshort");
  for (const auto& [kind, bytes, names] : known) {
    if (!name.empty() && std::find(names.begin(), names.end(), name) != names.end()) {
      return {kind, bytes, header.text("byteorder") == "highbytefirst"};
    }
  }
  throw InputError("the EDF DataType '{}'; expected integers or floats of up to 64 bits", name);
}

std::string inflate_edf_block(std::string packed, std::size_t size) {
  constexpr std::size_t best_deflate_ratio = 1032;
  if (size / best_deflate_ratio > packed.size()) throw InputError("its compressed image is too short for its shape");
  std::string samples(size, '\0');
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(packed.data()),
                  .avail_in = static_cast<uInt>(packed.size()),
                  .next_out = reinterpret_cast<Bytef*>(samples.data()),
                  .avail_out = static_cast<uInt>(size)};
  constexpr int zlib_or_gzip = 32 + MAX_WBITS;
  const bool whole = inflateInit2(&stream, zlib_or_gzip) == Z_OK && inflate(&stream, Z_FINISH) == Z_STREAM_END;
  inflateEnd(&stream);
  if (!whole || stream.avail_out != 0) throw InputError("its compressed image is damaged");
  return samples;
}

}  // namespace

Image<double> read_edf(ByteReader& file) {
  EdfHeader header(file);
  // A general header, with no image, may come first.
  if (header.text("dim_1").empty() && !header.text("edf_dataformatversion").empty()) header = EdfHeader(file);
  const std::uint64_t columns = header.number("dim_1");
  const Shape shape = checked_shape(header.number("dim_2"), columns);
  if (header.number("dim_3", "1") != 1) throw InputError("a stack of {} images; expected one", header.number("dim_3"));
  const SampleType type = edf_sample_type(header);
  const std::size_t size = shape.pixels() * type.bytes;

  const std::string compression = header.text("compression", "none");
  if (compression.starts_with("no")) return decode_samples(shape, type, file.read(size, "the image"));
  if (!compression.starts_with('z') && !compression.starts_with("gz")) {
    throw InputError("the EDF compression '{}'; expected none, gzip or zlib", compression);
  }
  const std::uint64_t packed = header.number(header.text("edf_binarysize").empty() ? "size" : "edf_binarysize");
  return decode_samples(shape, type, inflate_edf_block(file.read(packed, "the image"), size));
}

}  // namespace ringstream::images
