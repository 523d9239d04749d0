#include "protocol/stream_label.hpp"

#include <nlohmann/json.hpp>

#include "protocol/parse/cbor_reader.hpp"
#include "protocol/parse/fault.hpp"
#include "protocol/parse/header_fields.hpp"
#include "protocol/parse/metadata.hpp"
#include "protocol/parse/stream_versions.hpp"
#include "protocol/text.hpp"

namespace ringstream {
namespace {

StreamLabel::Kind labelled_kind(std::string_view type, std::string_view start, std::string_view image,
                                std::string_view end) {
  using Kind = StreamLabel::Kind;
  if (type == start) return Kind::start;
  if (type == image) return Kind::image;
  return type == end ? Kind::end : Kind::other;
}

void read_json_label(Bytes part, StreamLabel& label) {
  nlohmann::json fields = parse::json_from_text(as_text(part));
  if (!fields.is_object() || !fields["htype"].is_string()) return;
  const auto type = fields["htype"].get<std::string>();
  if (parse::is_maxiv_type(type)) {
    label = {.kind = labelled_kind(type, "header", "image", "series_end"),
             .frame = parse::natural_of(fields["frame"]),
             .message_number = parse::natural_of(fields["msg_number"])};
    return;
  }
  label = {.kind = labelled_kind(type.substr(0, type.find('-')), "dheader", "dimage", "dseries_end"),
           .series = parse::natural_of(fields["series"]),
           .frame = parse::natural_of(fields["frame"])};
  if (!label.series && label.kind != StreamLabel::Kind::image) label.kind = StreamLabel::Kind::other;
}

void read_cbor_label(Bytes message, StreamLabel& label) {
  using Token = parse::CborToken::Kind;
  parse::CborReader reader(message);
  if (reader.peek().kind == Token::tag) reader.next();
  for (parse::CborToken map = reader.expect(Token::map); reader.more(map);) {
    parse::CborReader key(reader.skip());
    parse::CborReader value(reader.skip());
    if (key.peek().kind != Token::text) continue;
    const std::string name = key.name();
    const Token kind = value.peek().kind;
    // Of repeated keys the first counts, as for the parser.
    if (name == "type" && kind == Token::text && label.kind == StreamLabel::Kind::other) {
      const std::string type = value.name();
      label.kind = labelled_kind(type, "start", "image", "end");
      label.is_side = parse::is_side_type(type);
    }
    if (name == "series_id" && kind == Token::natural && !label.series) label.series = value.natural();
    if (name == "image_id" && kind == Token::natural && !label.frame) label.frame = value.natural();
    if (label.kind == StreamLabel::Kind::image && label.series && label.frame) return;
  }
}

bool is_by_maxiv(Bytes part) {
  nlohmann::json fields = parse::json_from_text(as_text(part));
  return fields.is_object() && fields["htype"].is_string() && parse::is_maxiv_type(fields["htype"].get<std::string>());
}

bool has_jungfraujoch_key(Bytes message) {
  using Token = parse::CborToken::Kind;
  parse::CborReader reader(message);
  if (reader.peek().kind == Token::tag) reader.next();
  for (parse::CborToken map = reader.expect(Token::map); reader.more(map); reader.skip()) {
    parse::CborReader key(reader.skip());
    if (key.peek().kind == Token::text && key.name() == parse::jungfraujoch_key) return true;
  }
  return false;
}

std::optional<std::uint64_t> images_of_json_start(std::span<const Bytes> parts) {
  nlohmann::json first = parse::json_from_text(as_text(parts.front()));
  const bool has_config = first.is_object() && (first["header_detail"] == "basic" || first["header_detail"] == "all");
  if (!has_config || parts.size() < 2) return std::nullopt;
  const nlohmann::json config = parse::json_from_text(as_text(parts[1]));
  StartMessage start;
  if (config.is_object()) parse::read_v1_config(config, start);
  return start.header.expected_frames;
}

std::optional<std::uint64_t> images_of_cbor_start(Bytes message) {
  using Token = parse::CborToken::Kind;
  parse::CborReader reader(message);
  if (reader.peek().kind == Token::tag) reader.next();
  for (parse::CborToken map = reader.expect(Token::map); reader.more(map); reader.skip()) {
    parse::CborReader key(reader.skip());
    if (key.peek().kind == Token::text && key.name() == "number_of_images") return reader.natural();
  }
  return std::nullopt;
}

}  // namespace

Announcement announcement_of(std::span<const Bytes> start) {
  Announcement announced;
  const auto encoding = start.empty() ? std::nullopt : stream_encoding_of(start.front());
  try {
    if (encoding == StreamEncoding::json) announced.images = images_of_json_start(start);
    if (encoding == StreamEncoding::cbor) {
      announced.side_messages = has_jungfraujoch_key(start.front());
      announced.images = images_of_cbor_start(start.front());
    }
  } catch (const parse::Fault&) {
    announced.images.reset();
  }
  return announced;
}

std::optional<StreamVersion> stream_version_of(Bytes first_part) {
  const auto encoding = stream_encoding_of(first_part);
  if (!encoding) return std::nullopt;
  const bool json = *encoding == StreamEncoding::json;
  try {
    if (json) return is_by_maxiv(first_part) ? StreamVersion::maxiv : StreamVersion::v1;
    return has_jungfraujoch_key(first_part) ? StreamVersion::jungfraujoch : StreamVersion::v2;
  } catch (const parse::Fault&) {
    return json ? StreamVersion::v1 : StreamVersion::v2;
  }
}

StreamLabel label_of(Bytes first_part) {
  StreamLabel label;
  try {
    const auto encoding = stream_encoding_of(first_part);
    if (encoding == StreamEncoding::json) read_json_label(first_part, label);
    if (encoding == StreamEncoding::cbor) read_cbor_label(first_part, label);
  } catch (const parse::Fault&) {
    // A damaged image is still one of its series, but a damaged start or end opens or closes nothing.
    if (label.kind != StreamLabel::Kind::image) label.kind = StreamLabel::Kind::other;
  }
  return label;
}

}  // namespace ringstream
