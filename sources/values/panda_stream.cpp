#include "sources/values/panda_stream.hpp"

#include <expat.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>
#include <memory>
#include <utility>

#include "core/errors.hpp"
#include "protocol/text.hpp"
#include "sources/values/value_message.hpp"

namespace ringstream::panda {
namespace {

using FieldType = Stream::Field::Type;

struct HeaderElement {
  std::string tag;
  std::map<std::string, std::string> attributes;

  [[nodiscard]] std::string text(const std::string& key) const {
    const auto found = attributes.find(key);
    return found == attributes.end() ? std::string() : found->second;
  }

  template <typename Number>
  [[nodiscard]] Number number(const std::string& key, std::optional<Number> if_absent = std::nullopt) const {
    const std::optional<Number> value = attributes.contains(key) ? text_as_number<Number>(text(key)) : if_absent;
    if (!value) throw InputError("its header has {}='{}'; expected a number", key, excerpt_of(text(key)));
    return *value;
  }
};

std::vector<HeaderElement> header_elements(std::string_view xml) {
  std::vector<HeaderElement> elements;
  const std::unique_ptr<XML_ParserStruct, void (*)(XML_Parser)> parser(XML_ParserCreate("UTF-8"), XML_ParserFree);
  if (!parser) throw std::bad_alloc();
  XML_SetUserData(parser.get(), &elements);
  XML_SetStartElementHandler(parser.get(), [](void* into, const char* tag, const char** pairs) {
    HeaderElement& element = static_cast<std::vector<HeaderElement>*>(into)->emplace_back(HeaderElement{.tag = tag});
    for (; *pairs != nullptr; pairs += 2) element.attributes[pairs[0]] = pairs[1];
  });
  if (XML_Parse(parser.get(), xml.data(), static_cast<int>(xml.size()), 1) != XML_STATUS_OK)
    throw InputError("its header is no XML: {}", XML_ErrorString(XML_GetErrorCode(parser.get())));
  return elements;
}

/// With its size.
std::pair<FieldType, std::size_t> field_type_named(const std::string& name) {
  if (name == "int32") return {FieldType::int32, 4};
  if (name == "uint32") return {FieldType::uint32, 4};
  if (name == "int64") return {FieldType::int64, 8};
  if (name == "double") return {FieldType::float64, 8};
  if (name == "int96") return {FieldType::int96, 12};
  throw InputError("its header has a field of the type '{}', which is unknown", excerpt_of(name));
}

void add_captured_field(const HeaderElement& element, Header& header, Stream::Layout& layout) {
  constexpr std::size_t longest_unit = 64;
  const std::string name = element.text("name") + "." + element.text("capture");
  if (!is_value_name(name)) throw InputError("its header has a field '{}', which is no usable name", excerpt_of(name));
  const auto [type, size] = field_type_named(element.text("type"));
  Stream::Field field{.type = type, .place = layout.bytes};
  if (layout.raw) {
    field.scale = element.number<double>("scale", 1);
    field.offset = element.number<double>("offset", 0);
    field.is_sum = name.ends_with(".Mean");
  }
  const bool follows_sum =
      !layout.fields.empty() && layout.fields.back().is_sum && layout.fields.back().type == FieldType::int64;
  if (type == FieldType::int96 && !follows_sum) throw InputError("its header has '{}' without the mean", name);
  if (type == FieldType::uint32 && (name == "PCAP.GATE_DURATION.Value" || name == "PCAP.SAMPLES.Value"))
    layout.gate_place = field.place;
  if (const std::string unit = element.text("units"); unit.size() <= longest_unit) header.units[name] = unit;
  header.names.push_back(name);
  layout.fields.push_back(field);
  layout.bytes += size;
}

std::pair<Header, Stream::Layout> parse_capture_header(std::string_view xml) {
  const std::vector<HeaderElement> elements = header_elements(xml);
  const auto data = std::ranges::find(elements, "data", &HeaderElement::tag);
  if (data == elements.end() || data->text("format") != "Framed") throw InputError("its header is not of framed data");
  const std::string process = data->text("process");
  if (process != "Raw" && process != "Scaled")
    throw InputError("its header has process='{}'; expected Raw or Scaled", excerpt_of(process));

  Header header{.missed = data->number<std::uint64_t>("missed"), .arm_time = data->text("arm_time")};
  if (header.missed > std::numeric_limits<std::int64_t>::max()) throw InputError("its header counts too many captures");
  Stream::Layout layout{.raw = process == "Raw"};
  for (const HeaderElement& element : elements) {
    if (element.tag == "field") add_captured_field(element, header, layout);
  }
  const auto bytes = data->number<std::size_t>("sample_bytes");
  // Before release 2.1, the gate's length leads a raw capture without being listed.
  if (layout.raw && !layout.gate_place && bytes == layout.bytes + sizeof(std::uint32_t)) {
    for (Stream::Field& field : layout.fields) field.place += sizeof(std::uint32_t);
    layout.gate_place = 0;
    layout.bytes = bytes;
  }
  if (layout.fields.empty() || bytes != layout.bytes)
    throw InputError("its header has {} bytes for a capture, and fields of {}", bytes, layout.bytes);
  const auto needs_gate = [](const Stream::Field& field) { return field.is_sum; };
  if (!layout.gate_place && std::ranges::any_of(layout.fields, needs_gate))
    throw InputError("its header has a raw mean without the gate's duration");
  return {std::move(header), std::move(layout)};
}

template <typename T>
T captured_at(const char* place) {
  T value;
  std::memcpy(&value, place, sizeof value);
  return value;
}

/// From the sum of squares at `place` and the sum before it. The difference is taken in whole numbers, since it is tiny
/// for an encoder that stands still far from zero.
double captured_deviation(const char* place, std::uint32_t ticks) {
  __extension__ using Wide = unsigned __int128;
  const auto sum = static_cast<Wide>(captured_at<std::int64_t>(place - sizeof(std::int64_t)));
  const Wide squares = Wide{captured_at<std::uint32_t>(place + 8)} << 64U | captured_at<std::uint64_t>(place);
  const Wide spread = squares * ticks - std::min(sum * sum, squares * ticks);
  return std::sqrt(static_cast<double>(spread)) / ticks;
}

double captured_number(const Stream::Field& field, const char* capture, std::uint32_t ticks) {
  const char* const place = capture + field.place;
  if (ticks == 0 && (field.is_sum || field.type == FieldType::int96)) return std::numeric_limits<double>::quiet_NaN();
  double number = 0;
  switch (field.type) {  // clang-format off
    case FieldType::int32:   number = captured_at<std::int32_t>(place); break;
    case FieldType::uint32:  number = captured_at<std::uint32_t>(place); break;
    case FieldType::int64:   number = static_cast<double>(captured_at<std::int64_t>(place)); break;
    case FieldType::float64: number = captured_at<double>(place); break;
    case FieldType::int96:   return field.scale * captured_deviation(place, ticks);
  }  // clang-format on
  // In the order in which the box scales, so that both formats give the same bits.
  number *= field.scale;
  if (field.is_sum) number /= ticks;
  return number + field.offset;
}

/// Without its end. Nothing if that has not come.
std::optional<std::string_view> status_line(std::string_view bytes) {
  constexpr std::size_t longest = 256;
  const std::size_t end = bytes.substr(0, longest).find('\n');
  if (end != std::string_view::npos) return bytes.substr(0, end);
  if (bytes.size() >= longest) throw InputError("it sent '{}'; expected a short line", excerpt_of(bytes));
  return std::nullopt;
}

}  // namespace

void Stream::read(std::string_view bytes, const std::function<void(Event)>& found) {
  unread_ += bytes;
  std::string_view rest = unread_;
  for (std::size_t used = 1; used > 0 && !rest.empty(); rest.remove_prefix(used)) {
    if (stage_ == Stage::greeting) {
      used = read_greeting(rest, found);
    } else if (stage_ == Stage::header) {
      used = read_header(rest, found);
    } else {
      used = rest.starts_with("END ") ? read_end(rest, found) : read_block(rest, found);
    }
  }
  unread_.erase(0, unread_.size() - rest.size());
}

std::size_t Stream::read_greeting(std::string_view bytes, const std::function<void(Event)>& found) {
  const std::optional<std::string_view> line = status_line(bytes);
  if (!line) return 0;
  if (line != "OK") throw InputError("it answered '{}'; expected OK from its data port", excerpt_of(*line));
  stage_ = Stage::header;
  found(Ready{});
  return line->size() + 1;
}

std::size_t Stream::read_header(std::string_view bytes, const std::function<void(Event)>& found) {
  constexpr std::string_view opening = "<header>";
  constexpr std::string_view closing = "</header>\n\n";
  if (!opening.starts_with(bytes.substr(0, opening.size())))
    throw InputError("it sent '{}'; expected a header", excerpt_of(bytes));
  const std::size_t end = bytes.substr(0, most_header_bytes).find(closing);
  if (end == std::string_view::npos) {
    if (bytes.size() >= most_header_bytes) throw InputError("its header has over {} bytes", most_header_bytes);
    return 0;
  }
  auto [header, layout] = parse_capture_header(bytes.substr(0, end + closing.size()));
  layout_ = std::move(layout);
  captures_ = 0;
  stage_ = Stage::blocks;
  found(std::move(header));
  return end + closing.size();
}

std::size_t Stream::read_block(std::string_view bytes, const std::function<void(Event)>& found) {
  constexpr std::size_t head = 8;
  if (bytes.size() < head) return 0;
  if (!bytes.starts_with("BIN ")) throw InputError("it sent '{}'; expected BIN or END", excerpt_of(bytes));
  const std::size_t length = captured_at<std::uint32_t>(bytes.data() + 4);
  if (length < head || length > most_block_bytes || (length - head) % layout_.bytes != 0)
    throw InputError("it sent a block of {} bytes, for captures of {}", length, layout_.bytes);
  if (unconfirmed_) found(*std::exchange(unconfirmed_, std::nullopt));
  if (bytes.size() < length) return 0;

  Captures captures;
  captures.numbers.reserve((length - head) / layout_.bytes * layout_.fields.size());
  for (const char* next = bytes.data() + head; next != bytes.data() + length; next += layout_.bytes, ++captures_) {
    const std::uint32_t ticks = layout_.gate_place ? captured_at<std::uint32_t>(next + *layout_.gate_place) : 0;
    for (const Field& field : layout_.fields) captures.numbers.push_back(captured_number(field, next, ticks));
  }
  if (captures.numbers.empty()) return length;
  if (layout_.raw) {
    unconfirmed_ = std::move(captures);
  } else {
    found(std::move(captures));
  }
  return length;
}

std::size_t Stream::read_end(std::string_view bytes, const std::function<void(Event)>& found) {
  const std::optional<std::string_view> line = status_line(bytes);
  if (!line) return 0;
  const std::string_view words = line->substr(4);
  const std::size_t blank = words.find(' ');
  if (blank == std::string_view::npos || text_as_number<std::uint64_t>(words.substr(0, blank)) != captures_)
    throw InputError("it ended with '{}' after {} captures", excerpt_of(*line), captures_);
  End end{.reason = valid_utf8(words.substr(blank + 1))};
  std::optional<Captures> last = std::exchange(unconfirmed_, std::nullopt);
  if (last && end.is_regular()) found(std::move(*last));
  stage_ = Stage::header;
  found(std::move(end));
  return line->size() + 1;
}

}  // namespace ringstream::panda
