#include "client/watch/json_lines.hpp"

#include <fmt/format.h>

#include <cmath>

#include "core/spot_arrays.hpp"

namespace ringstream::watch {
namespace {

/// Appends one JSON object. Patterns are nearly all numbers, so they are printed straight from their arrays.
class JsonLine {
 public:
  JsonLine(std::string& out, std::string_view type) : out_(out) {
    out_ += "{\"type\":";
    put(type);
  }

  void end() { out_ += "}\n"; }

  template <typename Value>
  JsonLine& field(std::string_view name, const Value& value) {
    key(name);
    put(value);
    return *this;
  }

  JsonLine& json_field(std::string_view name, std::string_view json) {
    key(name);
    out_ += json.empty() ? "null" : json;
    return *this;
  }

  JsonLine& run(const RunId& id) { return field("series", id.series).field("run", id.run); }

  JsonLine& counts(const FrameCounts& counts) {
    field("received", counts.received).field("reduced", counts.reduced).field("rejected", counts.rejected);
    return field("dropped", counts.dropped).field("missing", counts.missing);
  }

  void array(const Array& array, std::size_t row) {
    constexpr std::size_t most_dimensions = 8;
    const bool by_frame = array.per_frame();
    if (array.data.empty() || array.shape.size() > most_dimensions || (by_frame && row >= array.shape.front())) return;
    key(array.name);
    visit_type(array.type, [&]<typename Value>(Value) {
      const std::span<const Value> values = array.data.as<Value>();
      const std::size_t length = values.size() / (by_frame ? array.shape.front() : 1);
      nested(values.subspan(by_frame ? row * length : 0, length), std::span(array.shape).subspan(by_frame ? 1 : 0));
    });
  }

 private:
  void key(std::string_view name) {
    out_ += ',';
    put(name);
    out_ += ':';
  }

  template <typename Value>
  void nested(std::span<const Value> values, std::span<const std::size_t> shape) {
    if (shape.empty()) return put(values.front());
    const std::size_t stride = values.size() / shape.front();
    for (std::size_t index = 0; index < shape.front(); ++index) {
      out_ += index == 0 ? '[' : ',';
      nested(values.subspan(index * stride, stride), shape.subspan(1));
    }
    out_ += ']';
  }

  void put(std::string_view text) {
    out_ += '"';
    for (const char character : text) {
      if (character == '"' || character == '\\') out_ += '\\';
      const auto code = static_cast<unsigned char>(character);
      out_ += code < 0x20 ? fmt::format("\\u{:04x}", code) : std::string(1, character);
    }
    out_ += '"';
  }

  template <typename Number>
    requires std::is_arithmetic_v<Number>
  void put(Number number) {
    if (std::isfinite(number)) {
      fmt::format_to(std::back_inserter(out_), "{}", number);
    } else {
      out_ += "null";
    }
  }

  template <typename Value>
  void put(const std::optional<Value>& value) {
    if (value) return put(*value);
    out_ += "null";
  }

  void put(const std::vector<std::string>& texts) {
    out_ += '[';
    for (const std::string& text : texts) {
      if (&text != &texts.front()) out_ += ',';
      put(text);
    }
    out_ += ']';
  }

  void put(const Doubts& doubts) {
    out_ += '{';
    for (const auto& [kind, text] : doubts) {
      if (out_.back() != '{') out_ += ',';
      put(kind);
      out_ += ':';
      put(text);
    }
    out_ += '}';
  }

  std::string& out_;
};

void add_pattern_line(std::string& out, const Patterns& patterns, std::size_t row) {
  JsonLine line(out, "pattern");
  line.run(patterns.id).field("name", patterns.name).field("unit", patterns.unit).field("config", patterns.config);
  line.field("doubts", patterns.doubts);
  for (const Array& array : patterns.arrays) {
    if (!is_of_spots(array)) line.array(array, row);
    if (!is_per_spot(array)) continue;
    const Array own = spots_of_rows(array, spot_offsets(patterns.arrays), row, 1);
    if (own.data.empty()) line.json_field(own.name, "[]");
    line.array(own, row);
  }
  for (const auto& [dimension, labels] : patterns.labels) line.field(dimension, labels);
  line.end();
}

void add_start_line(std::string& out, const SeriesStart& start) {
  JsonLine line(out, "start");
  line.run(start.id).field("expected", start.expected).field("joined_late", start.joined_late);
  line.field("started", start.started).field("detector", start.header->detector);
  line.field("wavelength", start.header->wavelength).field("exposure", start.header->exposure);
  line.json_field("user_data", start.header->user_data_json).end();
}

void add_end_line(std::string& out, const SeriesEnd& end) {
  JsonLine line(out, "end");
  line.run(end.id).field("reason", end.reason).field("expected", end.expected).field("first_frame", end.first_frame);
  line.counts(end.counts).field("complete", end.complete).field("file", end.file);
  line.field("file_error", end.file_error).field("error", end.error);
  line.field("doubts", end.doubts).field("uncorrected", end.uncorrected).end();
}

}  // namespace

std::string json_lines(const Received& received, std::size_t frames) {
  const PublishedMessage& message = received.message;
  std::string out;
  if (received.restarted) JsonLine(out, "restart").field("instance", message.instance).end();
  for (const Loss& loss : received.losses) {
    JsonLine(out, "loss").field("topic", loss.topic).field("messages", loss.messages).end();
  }
  if (const auto* patterns = std::get_if<Patterns>(&message.body)) {
    for (std::size_t row = 0; row < frames; ++row) add_pattern_line(out, *patterns, row);
  } else if (const auto* start = std::get_if<SeriesStart>(&message.body)) {
    add_start_line(out, *start);
  } else if (const auto* end = std::get_if<SeriesEnd>(&message.body)) {
    add_end_line(out, *end);
  } else if (const auto* status = std::get_if<Status>(&message.body)) {
    JsonLine line(out, "status");
    line.field("state", status->state).field("device", status->device).field("config", status->config);
    line.counts(status->counts).end();
  }
  return out;
}

}  // namespace ringstream::watch
