// What a detector sends, and recordings of it.

#include <algorithm>

#include "core/errors.hpp"
#include "protocol/parse/fault.hpp"
#include "protocol/published.hpp"
#include "protocol/series_numbering.hpp"
#include "protocol/signed_pixels.hpp"
#include "protocol/stream_encoder.hpp"
#include "protocol/stream_label.hpp"
#include "protocol/text.hpp"
#include "protocol/topics.hpp"
#include "storage/recording/recording.hpp"
#include "tests/fuzz/target.hpp"

namespace ringstream::fuzz {
namespace {

void require_frame_shape(Shape shape) {
  require(shape.rows > 0 && shape.columns > 0 && shape.rows <= max_frame_pixels / shape.columns);
}

void require_sound_start(const StartMessage& start) {
  const SeriesHeader& header = start.header;
  require_json(header.fields_json);
  require_json(header.user_data_json);
  for (const std::string& text : {header.detector, header.serial_number, start.series.unique}) {
    require(text == valid_utf8(text));
  }
  for (const std::string& warning : start.warnings) require(warning == valid_utf8(warning));
  if (header.shape) require_frame_shape(*header.shape);
  require(header.channels.size() <= parse::max_channels);
  for (const ChannelHeader& channel : header.channels) {
    require(!channel.mask || channel.mask->shape == header.shape.value_or(channel.mask->shape));
  }
  // Whatever is accepted is published, and subscribers must be able to read that.
  const SeriesStart published{.header = std::make_shared<SeriesHeader>(header)};
  decode_published(encode_published({.topic = std::string(series_start_topic), .body = published}));
}

void require_sound_image(const ImageMessage& image) {
  require(!image.channels.empty() && image.channels.size() <= parse::max_channels);
  require_json(image.user_data_json);
  for (const ChannelImage& channel : image.channels) {
    require_frame_shape(channel.format.shape);
    // A sanitizer sees whether the chunk lies in the message.
    Buffer::copy_of(channel.chunk);
    std::vector<ChunkBlock> blocks;
    if (find_blocks(channel.format, channel.chunk, blocks) != ChunkFault::none) continue;
    require(blocks.back().offset + blocks.back().size == channel.format.frame_bytes());
    ChannelImage widened = channel;
    if (widen_int8(widened) == ChunkFault::none) require(is_pixel_type(widened.format.type));
  }
}

std::vector<Bytes> views_of(const std::vector<Buffer>& parts) {
  std::vector<Bytes> views(parts.size());
  std::ranges::transform(parts, views.begin(), &Buffer::bytes);
  return views;
}

/// The relay must never shed what the service would take for a start or an end.
void require_same_label(const StreamMessage& message, const StreamLabel& label) {
  if (std::holds_alternative<StartMessage>(message)) require(label.kind == StreamLabel::Kind::start);
  if (std::holds_alternative<EndMessage>(message)) require(label.kind == StreamLabel::Kind::end);
  if (std::holds_alternative<SideMessage>(message)) require(label.kind == StreamLabel::Kind::other && label.is_side);
  if (const auto* image = std::get_if<ImageMessage>(&message)) {
    require(label.kind == StreamLabel::Kind::image && label.frame == image->frame);
    require(image->series.lacks_number || label.series == image->series.number);
  }
}

template <StreamVersion version>
bool run_stream(Bytes input) {
  const std::vector<Buffer> parts = split_parts(input);
  if (!parts.empty() && stream_version_of(parts.front().bytes()).value_or(version) != version) return false;
  const StreamMessage message = parse_stream_message(views_of(parts));
  if (!parts.empty()) require_same_label(message, label_of(parts.front().bytes()));
  std::ignore = announcement_of(views_of(parts));
  if (const auto* start = std::get_if<StartMessage>(&message)) require_sound_start(*start);
  if (const auto* image = std::get_if<ImageMessage>(&message)) require_sound_image(*image);
  const auto* bad = std::get_if<BadMessage>(&message);
  if (bad != nullptr) require(!bad->detail.empty() && bad->detail == valid_utf8(bad->detail));
  return bad == nullptr;
}

constexpr Shape seed_shape{.rows = 3, .columns = 6};

std::vector<Buffer> seed_image(StreamVersion version, const FrameFormat& format) {
  const std::vector chunk = encode_chunk(format, std::vector(format.frame_bytes(), std::byte{7}));
  const ImageMessage image{.series = {7, "abc"},
                           .frame = 4,
                           .start = Ticks{100, 50},
                           .exposure = Ticks{5, 50},
                           .channels = {{"a", format, chunk}, {"b", format, chunk}},
                           .user_data_json = R"({"values":{"i0":1.5}})"};
  if (version == StreamVersion::v1) return encode_v1_image(image, Buffer::copy_of(Bytes(chunk)));
  if (version == StreamVersion::maxiv)
    return encode_maxiv_image(image, std::vector(2, Buffer::copy_of(Bytes(chunk))), 5);
  std::vector message = encode_v2_image_head(image, version);
  message.insert(message.end(), chunk.begin(), chunk.end());
  return {Buffer::copy_of(Bytes(message))};
}

std::vector<std::vector<Buffer>> seed_messages(StreamVersion version) {
  const auto mask = std::make_shared<Mask>(seed_shape, 1);
  const StartMessage start{.series = {7, "abc"},
                           .header = {.detector = "Eiger",
                                      .serial_number = "E-1",
                                      .shape = seed_shape,
                                      .pixel_type = DataType::uint16,
                                      .expected_frames = 3,
                                      .saturation = 1000,
                                      .channels = {{"a", mask}, {"b", mask}},
                                      .wavelength = 1e-10,
                                      .distance = 0.1,
                                      .beam_column = 1,
                                      .beam_row = 2,
                                      .pixel_width = 75e-6,
                                      .pixel_height = 75e-6,
                                      .sensor_thickness = 45e-5,
                                      .sensor_material = "Si",
                                      .exposure = 0.5,
                                      .frame_time = 1,
                                      .flatfield_applied = true,
                                      .user_data_json = R"({"a":[1,-2,0.5,"b",null,{"c":true}]})"}};
  std::vector<std::vector<Buffer>> messages{encode_end(version, {start.series})};
  for (const HeaderDetail detail : {HeaderDetail::none, HeaderDetail::basic, HeaderDetail::all}) {
    messages.push_back(encode_start(version, start, detail));
  }
  const Codec plain_lz4 = version == StreamVersion::v1 ? Codec::lz4_block : Codec::lz4_hdf5;
  messages.push_back(seed_image(version, {seed_shape, DataType::uint16, Codec::bitshuffle_lz4}));
  if (version == StreamVersion::jungfraujoch) {
    messages.push_back(seed_image(version, {seed_shape, DataType::int8, Codec::bitshuffle_zstd}));
  } else if (version != StreamVersion::maxiv) {
    messages.push_back(seed_image(version, {seed_shape, DataType::uint8, plain_lz4}));
  }
  messages.push_back(seed_image(version, {seed_shape, DataType::float32, Codec::raw}));
  return messages;
}

template <StreamVersion version>
std::vector<std::string> encoded_seeds() {
  std::vector<std::string> seeds;
  for (const auto& message : seed_messages(version)) seeds.push_back(joined_parts(message));
  return seeds;
}

std::vector<std::string> v2_seeds() {
  std::vector<std::string> seeds = encoded_seeds<StreamVersion::v2>();
  // Our encoder compresses no table, so an image's data stands in for a start's.
  for (const Codec codec : {Codec::bitshuffle_lz4, Codec::bitshuffle_zstd, Codec::lz4_hdf5}) {
    std::string seed = joined_parts(seed_image(StreamVersion::v2, {seed_shape, DataType::uint32, codec}));
    seed.replace(seed.find("image"), 5, "start");
    seeds.push_back(seed.replace(seed.rfind("ddata"), 5, codec == Codec::lz4_hdf5 ? "iflatfield" : "jpixel_mask"));
  }
  return seeds;
}

/// Each three bytes are a message: its kind, its number and its frame.
bool run_numbering(Bytes input) {
  SeriesNumbering numbering;
  std::uint64_t highest = 0;
  for (; input.size() >= 3; input = input.subspan(3)) {
    const auto kind = std::to_integer<unsigned>(input[0]);
    StreamLabel label{.kind = static_cast<StreamLabel::Kind>(kind % 3), .frame = std::to_integer<unsigned>(input[2])};
    if (kind < 0x80) label.message_number = std::to_integer<unsigned>(input[1]);
    const std::uint64_t series = numbering.series_of(label, kind % 15 == 3);
    require(series >= 1 && series <= highest + 1);
    highest = std::max(highest, series);
  }
  return input.empty();
}

std::vector<std::string> numbering_seeds() { return {"000110121230040150", "000130300121260"}; }

bool run_recording(Bytes input) {
  const MemoryFile file(input);
  try {
    RecordingReader reader(file.path());
    std::size_t bytes = 0;
    while (const auto message = reader.next()) {
      require(!message->parts.empty() && message->arrival.count() >= 0);
      for (const Buffer& part : message->parts) bytes += part.size();
    }
    require(bytes <= input.size());
    return reader.damage().empty();
  } catch (const InputError&) {
    return false;
  }
}

std::vector<std::string> recording_seeds() {
  std::vector<std::string> seeds;
  for (const StreamVersion version : {StreamVersion::v1, StreamVersion::v2}) {
    const MemoryFile file;
    RecordingWriter writer(file.path(), true);
    for (const auto& message : seed_messages(version)) writer.append(std::chrono::seconds(1), views_of(message));
    seeds.push_back(file.content());
  }
  return seeds;
}

}  // namespace

std::vector<Target> stream_targets() {
  return {{"stream_v1", run_stream<StreamVersion::v1>, encoded_seeds<StreamVersion::v1>},
          {"stream_v2", run_stream<StreamVersion::v2>, v2_seeds},
          {"stream_maxiv", run_stream<StreamVersion::maxiv>, encoded_seeds<StreamVersion::maxiv>},
          {"stream_jungfraujoch", run_stream<StreamVersion::jungfraujoch>, encoded_seeds<StreamVersion::jungfraujoch>},
          {"series_numbering", run_numbering, numbering_seeds},
          {"recording", run_recording, recording_seeds}};
}

}  // namespace ringstream::fuzz
