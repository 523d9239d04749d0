#include "protocol/parse/cbor_reader.hpp"

#include <cbor.h>

#include <algorithm>
#include <array>
#include <vector>

#include "protocol/parse/fault.hpp"
#include "protocol/text.hpp"

namespace ringstream::parse {
namespace {

using CborKind = CborToken::Kind;

template <CborKind kind, typename Value>
void on_cbor_value(void* token, Value value) {
  *static_cast<CborToken*>(token) = {.kind = kind, .value = value};
}

template <typename Real>
void on_cbor_real(void* token, Real value) {
  *static_cast<CborToken*>(token) = {.kind = CborKind::real, .real = value};
}

template <CborKind kind, typename Size>
void on_cbor_string(void* token, cbor_data data, Size size) {
  *static_cast<CborToken*>(token) = {.kind = kind, .content = {reinterpret_cast<const std::byte*>(data), size}};
}

template <CborKind kind, bool indefinite>
void on_cbor_mark(void* token) {
  *static_cast<CborToken*>(token) = {.kind = kind, .indefinite = indefinite};
}

constexpr cbor_callbacks token_callbacks = [] {
  cbor_callbacks on{};
  on.uint8 = on_cbor_value<CborKind::natural>;
  on.uint16 = on_cbor_value<CborKind::natural>;
  on.uint32 = on_cbor_value<CborKind::natural>;
  on.uint64 = on_cbor_value<CborKind::natural>;
  on.negint8 = on_cbor_value<CborKind::negative>;
  on.negint16 = on_cbor_value<CborKind::negative>;
  on.negint32 = on_cbor_value<CborKind::negative>;
  on.negint64 = on_cbor_value<CborKind::negative>;
  on.array_start = on_cbor_value<CborKind::array>;
  on.map_start = on_cbor_value<CborKind::map>;
  on.tag = on_cbor_value<CborKind::tag>;
  on.boolean = on_cbor_value<CborKind::boolean>;
  on.float2 = on_cbor_real;
  on.float4 = on_cbor_real;
  on.float8 = on_cbor_real;
  on.byte_string = on_cbor_string<CborKind::bytes>;
  on.string = on_cbor_string<CborKind::text>;
  on.byte_string_start = on_cbor_mark<CborKind::bytes, true>;
  on.string_start = on_cbor_mark<CborKind::text, true>;
  on.indef_array_start = on_cbor_mark<CborKind::array, true>;
  on.indef_map_start = on_cbor_mark<CborKind::map, true>;
  on.null = on_cbor_mark<CborKind::null, false>;
  on.undefined = on_cbor_mark<CborKind::null, false>;
  on.indef_break = on_cbor_mark<CborKind::stop, false>;
  return on;
}();

std::string_view cbor_kind_phrase(CborKind kind) {
  constexpr std::array phrases{"an unsigned integer",
                               "a negative integer",
                               "a float",
                               "a boolean",
                               "null",
                               "a byte string",
                               "a text",
                               "an array",
                               "a map",
                               "a tag",
                               "the end of a collection"};
  return phrases.at(static_cast<std::size_t>(kind));
}

[[noreturn]] void cbor_ends_early() { throw Fault(Reason::truncated, "the message ends inside a CBOR item"); }

/// How many items follow a head of definite length as its parts.
std::uint64_t cbor_children(const CborToken& token) {
  if (token.kind == CborKind::array) return token.value;
  if (token.kind == CborKind::map) return 2 * token.value;
  return token.kind == CborKind::tag ? 1 : 0;
}

}  // namespace

CborToken CborReader::next() {
  if (rest_.empty()) cbor_ends_early();
  // libcbor refuses the one-byte tags and simple values that were unassigned when it was written.
  const auto lead = std::to_integer<unsigned>(rest_.front());
  if ((lead >= 0xc6 && lead <= 0xd4) || (lead >= 0xe0 && lead <= 0xf3)) {
    rest_ = rest_.subspan(1);
    return {.kind = lead < 0xe0 ? Kind::tag : Kind::null, .value = lead & 0x1fU};
  }

  CborToken token;
  const cbor_decoder_result result =
      cbor_stream_decode(reinterpret_cast<cbor_data>(rest_.data()), rest_.size(), &token_callbacks, &token);
  if (result.status == CBOR_DECODER_ERROR) throw Fault(Reason::malformed, "byte 0x{:02x} starts no CBOR item", lead);
  if (result.status != CBOR_DECODER_FINISHED || std::max(result.read, token.content.size()) > rest_.size()) {
    cbor_ends_early();
  }
  rest_ = rest_.subspan(result.read);
  if ((token.kind == Kind::array || token.kind == Kind::map) && token.value > max_frame_pixels) {
    throw Fault(Reason::too_large, "a CBOR collection claims {} elements", token.value);
  }
  return token;
}

CborToken CborReader::expect(Kind kind) {
  const CborToken token = next();
  if (token.kind != kind) {
    throw Fault(Reason::malformed, "found {}; expected {}", cbor_kind_phrase(token.kind), cbor_kind_phrase(kind));
  }
  return token;
}

Bytes CborReader::skip() {
  constexpr std::size_t most_open = 4096;
  const Bytes start = rest_;
  // Definite collections only add to the items still due; each indefinite one sets that count aside.
  std::uint64_t due = 1;
  std::vector<std::uint64_t> set_aside;
  while (due > 0 || !set_aside.empty()) {
    const CborToken token = next();
    if (token.kind == Kind::stop) {
      if (due > 0) throw Fault(Reason::malformed, "a CBOR break stands where an item was expected");
      due = set_aside.back();
      set_aside.pop_back();
      continue;
    }
    if (due > 0) --due;
    if (token.indefinite) {
      if (set_aside.size() == most_open) throw Fault(Reason::too_large, "CBOR is nested over {} deep", most_open);
      set_aside.push_back(std::exchange(due, 0));
    }
    due += cbor_children(token);
    if (due > rest_.size()) cbor_ends_early();
  }
  return start.first(start.size() - rest_.size());
}

bool CborReader::more(CborToken& collection) {
  if (collection.indefinite) {
    if (peek().kind != Kind::stop) return true;
    next();
    collection.indefinite = false;
  }
  if (collection.value == 0) return false;
  --collection.value;
  return true;
}

void CborReader::close(CborToken& collection) {
  if (more(collection)) throw Fault(Reason::malformed, "a CBOR array has more elements than expected");
}

Bytes CborReader::content(const CborToken& string, Buffer& joined) {
  if (!string.indefinite) return string.content;
  const auto for_each_piece = [&string](CborReader& reader, const auto& use) {
    for (CborToken pieces = string; reader.more(pieces);) {
      const CborToken piece = reader.expect(string.kind);
      if (piece.indefinite) throw Fault(Reason::malformed, "a piece of a CBOR string is itself in pieces");
      use(piece.content);
    }
  };
  std::size_t size = 0;
  CborReader ahead = *this;
  for_each_piece(ahead, [&size](Bytes piece) { size += piece.size(); });
  joined = Buffer::allocate(size);
  std::byte* out = joined.data();
  for_each_piece(*this, [&out](Bytes piece) { out = std::ranges::copy(piece, out).out; });
  return joined.bytes();
}

std::string CborReader::name() {
  Buffer joined;
  return valid_utf8(as_text(content(expect(Kind::text), joined)).substr(0, max_name_bytes));
}

}  // namespace ringstream::parse
