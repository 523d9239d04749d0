#include "protocol/parse/metadata.hpp"

#include <nlohmann/json.hpp>

#include <cmath>
#include <limits>

#include "protocol/json_text.hpp"
#include "protocol/parse/cbor_reader.hpp"
#include "protocol/parse/fault.hpp"
#include "protocol/text.hpp"

namespace ringstream::parse {
namespace {

using nlohmann::json;

void check_metadata_size(std::size_t bytes) {
  if (bytes > max_metadata_bytes) {
    throw Fault(Reason::too_large, "{} bytes are over the limit of {}", bytes, max_metadata_bytes);
  }
}

[[noreturn]] void refuse_metadata_depth() { throw Fault(Reason::too_large, "it is nested over {} deep", max_nesting); }

void check_metadata_depth(std::size_t depth) {
  if (depth > max_nesting) refuse_metadata_depth();
}

/// Discarded if the text is not JSON.
json try_json_from_text(std::string_view text) {
  check_metadata_size(text.size());
  if (json_is_deeper_than(max_nesting, text)) refuse_metadata_depth();
  json value = json::parse(text, nullptr, false);
  if (!value.is_discarded()) return value;
  const std::string repaired = without_non_finite_words(valid_utf8(text));
  return json::parse(std::string_view(repaired), nullptr, false);
}

json read_cbor_as_json(CborReader& reader, std::size_t depth);

json read_cbor_map_as_json(CborReader& reader, CborToken map, std::size_t depth) {
  json object = json::object();
  while (reader.more(map)) {
    const json key = read_cbor_as_json(reader, depth);
    // Keys within keys would double their escapes at each level.
    if (key.is_structured()) throw Fault(Reason::unsupported, "a key is a collection; expected text or a number");
    object[key.is_string() ? key.get<std::string>() : key.dump()] = read_cbor_as_json(reader, depth);
  }
  return object;
}

json read_cbor_as_json(CborReader& reader, std::size_t depth) {
  using Kind = CborToken::Kind;
  CborToken token = reader.next();
  while (token.kind == Kind::tag) token = reader.next();
  Buffer joined;
  switch (token.kind) {
    case Kind::natural:
      return token.value;
    case Kind::negative:
      if (token.value > std::numeric_limits<std::int64_t>::max()) return -1 - static_cast<double>(token.value);
      return -1 - static_cast<std::int64_t>(token.value);
    case Kind::real:
      return std::isfinite(token.real) ? json(token.real) : json();
    case Kind::boolean:
      return token.value != 0;
    case Kind::bytes:
      return to_base64(reader.content(token, joined));
    case Kind::text:
      return valid_utf8(as_text(reader.content(token, joined)));
    case Kind::array: {
      check_metadata_depth(depth + 1);
      json array = json::array();
      while (reader.more(token)) array.push_back(read_cbor_as_json(reader, depth + 1));
      return array;
    }
    case Kind::map:
      check_metadata_depth(depth + 1);
      return read_cbor_map_as_json(reader, token, depth + 1);
    case Kind::stop:
      throw Fault(Reason::malformed, "a CBOR map ends between a key and its value");
    default:
      return nullptr;
  }
}

std::string user_data_left_out(const Fault& fault) { return json(std::string("left out: ") + fault.what()).dump(); }

}  // namespace

json json_from_text(std::string_view text) {
  json value = try_json_from_text(text);
  if (value.is_discarded()) throw Fault(Reason::malformed, "found '{}'; expected JSON", excerpt_of(text));
  return value;
}

json json_from_cbor(Bytes item) {
  check_metadata_size(item.size());
  CborReader reader(item);
  return read_cbor_as_json(reader, 0);
}

std::string user_data_from_text(std::string_view text) {
  if (text.empty()) return {};
  try {
    const json value = try_json_from_text(text);
    return value.is_discarded() ? json(valid_utf8(text)).dump() : value.dump();
  } catch (const Fault& fault) {
    return user_data_left_out(fault);
  }
}

std::string user_data_from_cbor(Bytes item) {
  try {
    const json value = json_from_cbor(item);
    if (value.is_null()) return {};
    if (value.is_string()) {
      const json inner = try_json_from_text(value.get_ref<const std::string&>());
      if (inner.is_structured()) return inner.dump();
    }
    return value.dump();
  } catch (const Fault& fault) {
    return user_data_left_out(fault);
  }
}

}  // namespace ringstream::parse
