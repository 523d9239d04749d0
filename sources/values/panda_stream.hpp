#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "protocol/series_header.hpp"

namespace ringstream::doubt {
/// The box's captures and the frames were not one for one.
inline constexpr const char* captures = "captures";
}  // namespace ringstream::doubt

namespace ringstream::panda {

/// The box has accepted the request.
struct Ready {};

/// It has been armed, or was so already when the connection was made.
struct Header {
  /// Such as "COUNTER1.OUT.Mean".
  std::vector<std::string> names;
  ValueUnits units;
  /// The number of the first capture that follows.
  std::uint64_t missed = 0;
  /// Empty before release 3 of its firmware.
  std::string arm_time;
};

/// One or more, each with a scaled number for every name.
struct Captures {
  std::vector<double> numbers;
};

struct End {
  std::string reason;

  /// No capture is lacking at the end.
  [[nodiscard]] bool is_regular() const { return reason == "Ok" || reason == "Disarmed"; }
};

/// The connection has ended. This is not for the `Stream` to say.
struct Disconnected {};

using Event = std::variant<Ready, Header, Captures, End, Disconnected>;

/// What comes from a PandABox's data port, on one connection. It does no I/O.
class Stream {
 public:
  static constexpr std::size_t most_header_bytes = std::size_t{1} << 16U;
  /// The box's own blocks have 2 MiB.
  static constexpr std::size_t most_block_bytes = std::size_t{16} << 20U;

  /// What to send first.
  static std::string_view request(bool raw) { return raw ? "XML FRAMED RAW\n" : "XML FRAMED SCALED\n"; }

  /// The bytes may be cut anywhere. Throws `InputError`, after which it is of no more use.
  void read(std::string_view bytes, const std::function<void(Event)>& found);

  struct Field {
    enum class Type : std::uint8_t { int32, uint32, int64, float64, int96 };

    Type type = Type::uint32;
    /// Within a capture.
    std::size_t place = 0;
    double scale = 1;
    double offset = 0;
    /// It is a sum over the gate, which is still to be divided by the gate's length.
    bool is_sum = false;
  };

  struct Layout {
    std::vector<Field> fields;
    std::size_t bytes = 0;
    bool raw = false;
    /// Of the gate's length in clock ticks.
    std::optional<std::size_t> gate_place;
  };

 private:
  enum class Stage : std::uint8_t { greeting, header, blocks };

  // These return how many bytes they have used, which is 0 if more are needed.
  std::size_t read_greeting(std::string_view bytes, const std::function<void(Event)>& found);
  std::size_t read_header(std::string_view bytes, const std::function<void(Event)>& found);
  std::size_t read_block(std::string_view bytes, const std::function<void(Event)>& found);
  std::size_t read_end(std::string_view bytes, const std::function<void(Event)>& found);

  Stage stage_ = Stage::greeting;
  std::string unread_;
  Layout layout_;
  /// Since the header.
  std::uint64_t captures_ = 0;
  /// The box sends a raw block before it knows whether that was overwritten meanwhile. Only what follows tells.
  std::optional<Captures> unconfirmed_;
};

}  // namespace ringstream::panda
