#include <charconv>
#include <vector>

#include "storage/hdf5/types.hpp"
#include "storage/images/formats.hpp"

namespace ringstream::images {
namespace {

/// What follows a key in the header, which is a Python dictionary.
std::string_view npy_field(std::string_view header, std::string_view key) {
  const std::size_t start = header.find_first_not_of(": '\"", std::min(header.find(key), header.size()) + key.size());
  if (start == std::string_view::npos) throw InputError("its NumPy header has no '{}'", key);
  return header.substr(start);
}

SampleType npy_sample_type(std::string_view field) {
  const std::string_view code = field.substr(0, field.find_first_of("'\""));
  SampleType type{.bytes = 0};
  if (code.size() >= 3) {
    type = {.kind = code[1] == 'b' ? 'u' : code[1], .bytes = 0, .big_endian = code[0] == '>'};
    std::from_chars(code.data() + 2, code.data() + code.size(), type.bytes);
  }
  if (!type.supported()) {
    throw InputError("the NumPy type '{}'; expected booleans, integers or floats of up to 64 bits", code);
  }
  return type;
}

Shape npy_shape(std::string_view field) {
  field = field.substr(0, field.find(')'));
  std::vector<std::size_t> sizes;
  for (std::size_t at = 0; (at = field.find_first_of("0123456789", at)) != std::string_view::npos;) {
    at = static_cast<std::size_t>(std::from_chars(&field[at], field.data() + field.size(), sizes.emplace_back()).ptr -
                                  field.data());
  }
  const std::string stated = hdf5::shape_text(sizes);
  while (sizes.size() > 2 && sizes.front() == 1) sizes.erase(sizes.begin());
  if (sizes.size() != 2) throw InputError("an array of shape {}; expected rows and columns", stated);
  return checked_shape(sizes[0], sizes[1]);
}

}  // namespace

Image<double> read_npy(ByteReader& file) {
  const SampleType length{.bytes = file.read(8, "the NumPy header")[6] == 1 ? 2U : 4U};
  const auto header_bytes = static_cast<std::size_t>(length.decode(file.read(length.bytes, "the NumPy header").data()));
  if (header_bytes > most_header_bytes) {
    throw InputError("its NumPy header claims {} bytes; expected at most {}", header_bytes, most_header_bytes);
  }
  const std::string header = file.read(header_bytes, "the NumPy header");
  const SampleType type = npy_sample_type(npy_field(header, "descr"));
  const Shape shape = npy_shape(npy_field(header, "shape"));
  const std::string samples = file.read(shape.pixels() * type.bytes, "the array");
  if (!npy_field(header, "fortran_order").starts_with("True")) return decode_samples(shape, type, samples);

  Image<double> image(shape);
  for (std::size_t index = 0; index < shape.pixels(); ++index) {
    image.at(index % shape.rows, index / shape.rows) = type.decode(&samples[index * type.bytes]);
  }
  return image;
}

}  // namespace ringstream::images
