#include "protocol/stream_label.hpp"

#include <nlohmann/json.hpp>

#include "protocol/parse/cbor_reader.hpp"
#include "protocol/parse/fault.hpp"
#include "protocol/parse/header_fields.hpp"
#include "protocol/parse/metadata.hpp"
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

void read_v1_label(Bytes part, StreamLabel& label) {
  nlohmann::json fields = parse::json_from_text(as_text(part));
  if (!fields.is_object() || !fields["htype"].is_string()) return;
  const auto type = fields["htype"].get<std::string>();
  label = {.kind = labelled_kind(type.substr(0, type.find('-')), "dheader", "dimage", "dseries_end"),
           .series = parse::natural_of(fields["series"]),
           .frame = parse::natural_of(fields["frame"])};
  if (!label.series && label.kind != StreamLabel::Kind::image) label.kind = StreamLabel::Kind::other;
}

void read_v2_label(Bytes message, StreamLabel& label) {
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
      label.kind = labelled_kind(value.name(), "start", "image", "end");
    }
    if (name == "series_id" && kind == Token::natural && !label.series) label.series = value.natural();
    if (name == "image_id" && kind == Token::natural && !label.frame) label.frame = value.natural();
    if (label.kind == StreamLabel::Kind::image && label.series && label.frame) return;
  }
}

}  // namespace

StreamLabel label_of(Bytes first_part) {
  StreamLabel label;
  try {
    const auto version = stream_version_of(first_part);
    if (version == StreamVersion::v1) read_v1_label(first_part, label);
    if (version == StreamVersion::v2) read_v2_label(first_part, label);
  } catch (const parse::Fault&) {
    // A damaged image is still one of its series, but a damaged start or end opens or closes nothing.
    if (label.kind != StreamLabel::Kind::image) label.kind = StreamLabel::Kind::other;
  }
  return label;
}

}  // namespace ringstream
