#include <msgpack/pack.hpp>
#include <msgpack/sbuffer.hpp>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "protocol/published.hpp"
#include "protocol/text.hpp"

namespace ringstream {
namespace {

/// Writes nested msgpack maps without counting their keys beforehand.
class MsgpackWriter {
 public:
  template <typename WriteFields>
  void map(const WriteFields& write_fields) {
    const std::size_t head = buffer_.size();
    const std::uint32_t outer = std::exchange(fields_, 0);
    buffer_.write("\xdf\0\0\0\0", 5);
    write_fields();
    for (unsigned i = 0; i < 4; ++i) buffer_.data()[head + 4 - i] = static_cast<char>(fields_ >> (8 * i));
    fields_ = outer;
  }

  void key(std::string_view name) {
    ++fields_;
    put(name);
  }

  template <typename Value>
  void field(std::string_view name, const Value& value) {
    key(name);
    put(value);
  }

  /// Nil if the text is empty.
  void json_field(std::string_view name, std::string_view text) {
    key(name);
    const auto value = nlohmann::json::parse(text, nullptr, false);
    if (value.is_discarded()) {
      packer_.pack_nil();
    } else {
      const std::vector<std::uint8_t> packed = nlohmann::json::to_msgpack(value);
      buffer_.write(reinterpret_cast<const char*>(packed.data()), packed.size());
    }
  }

  void list(std::size_t count) { packer_.pack_array(static_cast<std::uint32_t>(count)); }

  [[nodiscard]] Buffer finish() const { return Buffer::copy_of(std::span(buffer_.data(), buffer_.size())); }

 private:
  void put(std::string_view text) {
    // Every frame's header has about a hundred texts, nearly always in ASCII.
    const bool is_ascii = std::ranges::all_of(text, [](unsigned char letter) { return letter < 0x80; });
    const std::string mended = is_ascii ? std::string() : valid_utf8(text);
    const std::string_view valid = is_ascii ? text : mended;
    const auto size = static_cast<std::uint32_t>(valid.size());
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size goes with it.
    packer_.pack_str(size).pack_str_body(valid.data(), size);
  }
  void put(std::uint64_t value) { packer_.pack_uint64(value); }
  void put(std::uint32_t value) { packer_.pack_uint32(value); }
  void put(double value) { packer_.pack_double(value); }
  void put(bool value) { value ? packer_.pack_true() : packer_.pack_false(); }
  void put(Shape shape) { put(std::vector{shape.rows, shape.columns}); }
  void put(DataType type) { put(numpy_code_of(type)); }
  void put(const ChannelHeader& channel) { put(channel.name); }

  template <typename Value>
  void put(const std::optional<Value>& value) {
    if (value) {
      put(*value);
    } else {
      packer_.pack_nil();
    }
  }

  template <typename Value>
  void put(const std::vector<Value>& values) {
    list(values.size());
    for (const Value& value : values) put(value);
  }

  template <typename Value>
  void put(const std::map<std::string, Value>& values) {
    map([&] {
      for (const auto& [name, value] : values) field(name, value);
    });
  }

  msgpack::sbuffer buffer_{1024};
  msgpack::packer<msgpack::sbuffer> packer_{buffer_};
  std::uint32_t fields_ = 0;
};

void pack_fields(MsgpackWriter& /*out*/, std::monostate /*nothing*/) {}

void pack_fields(MsgpackWriter& out, const RunId& id) {
  out.field("series", id.series);
  out.field("run", id.run);
}

void pack_fields(MsgpackWriter& out, const FrameCounts& counts) {
  out.field("received", counts.received);
  out.field("reduced", counts.reduced);
  out.field("rejected", counts.rejected);
  out.field("dropped", counts.dropped);
  out.field("missing", counts.missing);
}

void pack_fields(MsgpackWriter& out, const Patterns& patterns) {
  pack_fields(out, patterns.id);
  out.field("name", patterns.name);
  out.field("unit", patterns.unit);
  out.field("config", patterns.config);
  out.field("doubts", patterns.doubts);
  out.key("arrays");
  out.list(patterns.arrays.size());
  for (const Array& array : patterns.arrays) {
    out.map([&] {
      out.field("name", array.name);
      out.field("dtype", array.type);
      out.field("shape", array.shape);
      out.field("dims", array.dims);
      out.field("unit", array.unit);
    });
  }
  if (!patterns.labels.empty()) out.field("labels", patterns.labels);
}

void pack_fields(MsgpackWriter& out, const SeriesHeader& header) {
  out.field("detector", header.detector);
  out.field("serial_number", header.serial_number);
  out.field("shape", header.shape);
  out.field("dtype", header.pixel_type);
  out.field("saturation", header.saturation);
  out.field("channels", header.channels);
  out.field("wavelength", header.wavelength);
  out.field("distance", header.distance);
  out.field("beam_column", header.beam_column);
  out.field("beam_row", header.beam_row);
  out.field("pixel_width", header.pixel_width);
  out.field("pixel_height", header.pixel_height);
  out.field("sensor_thickness", header.sensor_thickness);
  out.field("sensor_material", header.sensor_material);
  out.field("exposure", header.exposure);
  out.field("frame_time", header.frame_time);
  out.field("flatfield_applied", header.flatfield_applied);
  out.field("start_time", header.start_time);
  out.field("sample", header.sample);
  out.json_field("user_data", header.user_data_json);
  out.json_field("fields", header.fields_json);
}

void pack_fields(MsgpackWriter& out, const SeriesStart& start) {
  pack_fields(out, start.id);
  out.field("expected", start.expected);
  out.field("joined_late", start.joined_late);
  out.field("started", start.started);
  out.field("clock", start.clock);
  out.key("header");
  out.map([&] { pack_fields(out, start.header ? *start.header : SeriesHeader{}); });
}

void pack_fields(MsgpackWriter& out, const DetectorEnd& end) {
  out.field("reason", end.reason);
  out.field("series", end.series);
  out.field("expected", end.expected);
  pack_fields(out, end.counts);
  out.field("unmerged", end.unmerged);
  out.field("complete", end.complete);
}

template <typename Part>
void pack_detectors(MsgpackWriter& out, const std::map<std::string, Part>& detectors) {
  if (detectors.empty()) return;
  out.key("detectors");
  out.map([&] {
    for (const auto& detector : detectors) {
      out.key(detector.first);
      out.map([&] { pack_fields(out, detector.second); });
    }
  });
}

void pack_fields(MsgpackWriter& out, const SeriesEnd& end) {
  pack_fields(out, end.id);
  out.field("reason", end.reason);
  out.field("expected", end.expected);
  out.field("first_frame", end.first_frame);
  pack_fields(out, end.counts);
  out.field("complete", end.complete);
  out.field("file", end.file);
  out.field("file_error", end.file_error);
  out.field("error", end.error);
  out.field("doubts", end.doubts);
  out.field("uncorrected", end.uncorrected);
  pack_detectors(out, end.detectors);
}

void pack_fields(MsgpackWriter& out, const Status& status) {
  out.field("state", status.state);
  out.field("device", status.device);
  out.field("config", status.config);
  pack_fields(out, status.counts);
  out.field("source_shared", status.source_shared);
  out.field("topics", status.topics);
  pack_detectors(out, status.detectors);
  if (status.last_end) {
    out.key("last_end");
    out.map([&] { pack_fields(out, *status.last_end); });
  } else {
    out.field("last_end", std::optional<bool>());
  }
}

}  // namespace

std::vector<Buffer> encode_published(const PublishedMessage& message) {
  MsgpackWriter out;
  out.map([&] {
    out.field("version", published_version);
    out.field("instance", message.instance);
    out.field("seq", message.seq);
    std::visit([&](const auto& body) { pack_fields(out, body); }, message.body);
  });
  std::vector<Buffer> parts{Buffer::copy_of(bytes_of(message.topic)), out.finish()};
  if (const auto* patterns = std::get_if<Patterns>(&message.body)) {
    parts.reserve(parts.size() + patterns->arrays.size());
    for (const Array& array : patterns->arrays) parts.push_back(array.data);
  }
  return parts;
}

}  // namespace ringstream
