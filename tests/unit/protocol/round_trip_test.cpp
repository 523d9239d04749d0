// Seeded random messages and chunks come back from their encoding as they were.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "protocol/published.hpp"
#include "protocol/stream_encoder.hpp"
#include "protocol/text.hpp"
#include "protocol/topics.hpp"

namespace ringstream {
namespace {

class Arbitrary {
 public:
  explicit Arbitrary(unsigned seed) : random_(seed) {}

  std::size_t below(std::size_t bound) { return random_() % bound; }
  /// Of any number of bits up to `bits`, since CBOR and msgpack spell each width differently.
  std::uint64_t natural(unsigned bits = 64) { return random_() >> (63 - below(bits)); }
  double real() { return std::ldexp(static_cast<double>(1 + natural(53)), -static_cast<int>(below(80))); }
  Shape shape() { return {.rows = 1 + below(30), .columns = 1 + below(300)}; }

  template <typename Value>
  Value one_of(std::initializer_list<Value> values) {
    return std::data(values)[below(values.size())];
  }

  template <typename Value>
  std::optional<Value> perhaps(Value value) {
    return below(4) == 0 ? std::nullopt : std::optional(value);
  }

  std::string text() {
    std::string letters = "n";
    for (std::size_t left = below(40); left > 0; --left)
      letters += one_of({"a", " ", "\"", "\\", "\n", "\u00c5", "NaN"});
    return letters;
  }

  /// An object, spelt as the parsers write it.
  std::string json(int depth = 3) {
    const std::string inner = depth > 0 ? json(depth - 1) : one_of({"null", "true", "\"\u00b5[\"", "-0.25", "[]"});
    return fmt::format(R"({{"a":[{},-{}],"b":{}}})", natural(), 1 + natural(62), inner);
  }

  /// Runs of noise, and of repeats at every distance.
  std::vector<std::byte> bytes(std::size_t size) {
    std::vector<std::byte> result;
    while (result.size() < size) {
      const std::size_t distance = std::min<std::size_t>(natural(7), result.size());
      for (std::size_t left = 1 + natural(11); left > 0; --left) {
        result.push_back(distance == 0 ? static_cast<std::byte>(random_()) : result[result.size() - distance]);
      }
    }
    result.resize(size);
    return result;
  }

  SeriesHeader header() {
    const Shape size = shape();
    const auto mask = std::make_shared<Mask>(size);
    for (int pixel = 0; pixel < 9; ++pixel) mask->values[below(size.pixels())] = 1;
    return {.detector = text(),
            .serial_number = text(),
            .shape = perhaps(size),
            .pixel_type = perhaps(one_of({DataType::uint8, DataType::uint16, DataType::uint32})),
            .expected_frames = perhaps(1 + natural(63)),
            .saturation = perhaps(static_cast<std::uint32_t>(1 + natural(31))),
            .channels = {{text(), mask}},
            .distance = perhaps(real()),
            .beam_column = perhaps(-real()),
            .beam_row = perhaps(real()),
            .pixel_width = perhaps(real()),
            .pixel_height = perhaps(real()),
            .sensor_thickness = perhaps(real()),
            .sensor_material = text(),
            .exposure = perhaps(real()),
            .frame_time = perhaps(real()),
            .flatfield_applied = perhaps(below(2) == 0),
            .user_data_json = perhaps(json()).value_or("")};
  }

 private:
  std::mt19937_64 random_;
};

auto comparable(const SeriesHeader& header) {
  return std::tie(header.detector, header.serial_number, header.shape, header.pixel_type, header.expected_frames,
                  header.saturation, header.distance, header.beam_column, header.beam_row, header.pixel_width,
                  header.pixel_height, header.sensor_thickness, header.sensor_material, header.exposure,
                  header.frame_time, header.flatfield_applied, header.user_data_json);
}

template <typename Message>
Message received_as(const std::vector<Buffer>& parts) {
  std::vector<Bytes> views(parts.size());
  std::ranges::transform(parts, views.begin(), &Buffer::bytes);
  return std::get<Message>(parse_stream_message(views));
}

constexpr unsigned round_trip_seeds = 300;

StreamVersion version_for(unsigned seed) { return seed % 2 == 0 ? StreamVersion::v1 : StreamVersion::v2; }

TEST(RoundTrip, StartsAndEnds) {
  for (unsigned seed = 0; seed < round_trip_seeds; ++seed) {
    SCOPED_TRACE(seed);
    Arbitrary any(seed);
    const StreamVersion version = version_for(seed);
    const StartMessage sent{.series = {any.natural(), version == StreamVersion::v2 ? any.text() : ""},
                            .header = any.header()};
    const auto start = received_as<StartMessage>(encode_start(version, sent, HeaderDetail::all));
    ASSERT_TRUE(start.warnings.empty()) << start.warnings.front();
    ASSERT_TRUE(start.series == sent.series);
    ASSERT_TRUE(comparable(start.header) == comparable(sent.header));
    ASSERT_TRUE(*start.header.channels.at(0).mask == *sent.header.channels[0].mask);
    ASSERT_TRUE(received_as<EndMessage>(encode_end(version, {sent.series})).series == sent.series);
  }
}

TEST(RoundTrip, ImagesWithTheirPixels) {
  for (unsigned seed = 0; seed < round_trip_seeds; ++seed) {
    SCOPED_TRACE(seed);
    Arbitrary any(seed);
    const bool v1 = version_for(seed) == StreamVersion::v1;
    const FrameFormat format{
        any.shape(),
        any.one_of({DataType::uint8, DataType::uint16, DataType::uint32, DataType::int32, DataType::float32}),
        v1 ? any.one_of({Codec::raw, Codec::bitshuffle_lz4, Codec::lz4_block})
           : any.one_of({Codec::raw, Codec::bitshuffle_lz4, Codec::bitshuffle_zstd, Codec::lz4_hdf5})};
    const std::vector pixels = any.bytes(format.frame_bytes());
    const std::vector chunk = encode_chunk(format, pixels, 32 * any.natural(11));
    const ImageMessage sent{.series = {any.natural()},
                            .frame = any.natural(),
                            .start = Ticks{any.natural(63)},
                            .exposure = Ticks{any.natural(63)},
                            .channels = {{any.text(), format, chunk}},
                            .user_data_json = any.perhaps(any.json()).value_or("")};
    std::vector<Buffer> parts;
    if (v1) {
      parts = encode_v1_image(sent, Buffer::copy_of(Bytes(chunk)));
    } else {
      std::vector whole = encode_v2_image_head(sent);
      whole.insert(whole.end(), chunk.begin(), chunk.end());
      parts = {Buffer::copy_of(Bytes(whole))};
    }

    const auto image = received_as<ImageMessage>(parts);
    const auto facts = [](const ImageMessage& each) {
      return std::tuple(each.series, each.frame, each.start.value().count, each.exposure.value().count,
                        each.channels.at(0).format, each.user_data_json);
    };
    ASSERT_TRUE(facts(image) == facts(sent));
    std::vector<std::byte> decoded(pixels.size());
    ASSERT_EQ(decode_chunk(format, image.channels[0].chunk, decoded), ChunkFault::none);
    ASSERT_TRUE(as_text(decoded) == as_text(pixels));
  }
}

TEST(RoundTrip, PublishedStarts) {
  for (unsigned seed = 0; seed < round_trip_seeds; ++seed) {
    Arbitrary any(seed);
    const auto header = std::make_shared<SeriesHeader>(any.header());
    const SeriesStart sent{{any.natural(), any.text()}, header->expected_frames, seed % 2 == 0, any.text(), header};
    const auto start =
        std::get<SeriesStart>(decode_published(encode_published({std::string(series_start_topic), "i", 1, sent})).body);
    const auto facts = [](const SeriesStart& each) {
      return std::tuple(each.id.series, each.id.run, each.expected, each.joined_late, each.started);
    };
    ASSERT_TRUE(facts(start) == facts(sent) && comparable(*start.header) == comparable(*header)) << "seed " << seed;
  }
}

TEST(RoundTrip, PublishedPatterns) {
  for (unsigned seed = 0; seed < round_trip_seeds; ++seed) {
    SCOPED_TRACE(seed);
    Arbitrary any(seed);
    Patterns sent{{any.natural(), any.text()}, any.text(), any.text(), any.natural(), {}, {{any.text(), {any.text()}}}};
    sent.doubts = {{any.text(), any.text()}};
    sent.arrays.resize(any.below(20));
    for (Array& array : sent.arrays) {
      array = {.name = any.text(), .type = static_cast<DataType>(any.below(10)), .unit = any.text()};
      std::size_t bytes = size_of(array.type);
      for (std::size_t left = any.below(4); left > 0; --left) {
        bytes *= array.shape.emplace_back(any.below(5));
        array.dims.push_back(any.text());
      }
      array.data = Buffer::copy_of(Bytes(any.bytes(bytes)));
    }
    const std::uint64_t seq = any.natural();
    const PublishedMessage message = decode_published(encode_published({pattern_topic("a"), "i", seq, sent}));
    const auto& patterns = std::get<Patterns>(message.body);
    const auto facts = [](const Patterns& each) {
      return std::tie(each.id.series, each.id.run, each.name, each.unit, each.config, each.labels, each.doubts);
    };
    const auto array_facts = [](const Array& each) {
      return std::tuple(each.name, each.type, each.shape, each.dims, each.unit, as_text(each.data.bytes()));
    };
    ASSERT_TRUE(message.seq == seq && facts(patterns) == facts(sent));
    ASSERT_TRUE(std::ranges::equal(patterns.arrays, sent.arrays, {}, array_facts, array_facts));
  }
}

}  // namespace
}  // namespace ringstream
