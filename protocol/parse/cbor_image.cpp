#include "protocol/parse/cbor_image.hpp"

#include "protocol/cbor_tags.hpp"
#include "protocol/parse/cbor_reader.hpp"
#include "protocol/parse/fault.hpp"
#include "protocol/text.hpp"

namespace ringstream::parse {
namespace {

void require_cbor_element(CborReader& reader, CborToken& array, std::string_view element) {
  if (!reader.more(array)) throw Fault(Reason::malformed, "an array ends before its {}", element);
}

Shape read_cbor_shape(CborReader& reader) {
  CborToken sizes = reader.expect(CborToken::Kind::array);
  require_cbor_element(reader, sizes, "rows");
  const std::uint64_t rows = reader.natural();
  require_cbor_element(reader, sizes, "columns");
  const std::uint64_t columns = reader.natural();
  reader.close(sizes);
  return checked_shape(rows, columns);
}

DataType read_cbor_pixel_type(CborReader& reader) {
  const std::uint64_t tag = reader.expect(CborToken::Kind::tag).value;
  for (const auto& [known, type] : cbor_tags::typed_arrays) {
    if (tag == known) return type;
  }
  throw Fault(Reason::unsupported,
              "the pixels have tag {}; expected little-endian uint8, uint16, uint32, int32 or float32", tag);
}

/// Reads `[name, element bytes,` and leaves the reader at the compressed bytes.
Codec read_cbor_codec(CborReader& reader, DataType type) {
  const std::uint64_t tag = reader.next().value;
  if (tag != cbor_tags::compressed) {
    throw Fault(Reason::unsupported, "the bytes have tag {}; expected none or {}", tag, cbor_tags::compressed);
  }
  CborToken fields = reader.expect(CborToken::Kind::array);
  require_cbor_element(reader, fields, "compression");
  const std::string name = reader.name();
  require_cbor_element(reader, fields, "element size");
  const std::uint64_t element_bytes = reader.natural();
  require_cbor_element(reader, fields, "bytes");
  if (name == "lz4") return Codec::lz4_hdf5;
  if (name != "bslz4" && name != "bszstd") {
    throw Fault(Reason::unsupported, "the compression is '{}'; expected bslz4, bszstd or lz4", excerpt_of(name));
  }
  if (element_bytes != size_of(type)) {
    throw Fault(Reason::unsupported, "{} shuffles elements of {} bytes; expected {} for {}", name, element_bytes,
                size_of(type), name_of(type));
  }
  return name == "bslz4" ? Codec::bitshuffle_lz4 : Codec::bitshuffle_zstd;
}

}  // namespace

ChannelImage read_cbor_image(Bytes item) {
  CborReader reader(item);
  const CborToken tag = reader.next();
  if (tag.kind != CborToken::Kind::tag || tag.value != cbor_tags::row_major_array) {
    throw Fault(Reason::malformed, "it is no array of rows and columns; expected tag {}", cbor_tags::row_major_array);
  }
  ChannelImage image;
  CborToken pair = reader.expect(CborToken::Kind::array);
  require_cbor_element(reader, pair, "shape");
  image.format.shape = within("shape", [&] { return read_cbor_shape(reader); });
  require_cbor_element(reader, pair, "pixels");
  image.format.type = read_cbor_pixel_type(reader);
  const bool compressed = reader.peek().kind == CborToken::Kind::tag;
  image.format.codec = compressed ? read_cbor_codec(reader, image.format.type) : Codec::raw;
  image.chunk = reader.content(reader.expect(CborToken::Kind::bytes), image.joined);
  return image;
}

}  // namespace ringstream::parse
