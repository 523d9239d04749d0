#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "core/errors.hpp"
#include "protocol/stream.hpp"
#include "protocol/text.hpp"

namespace ringstream::parse {

using Reason = BadMessage::Reason;

/// The most JSON or CBOR, apart from pixels and tables, that is turned into a tree.
inline constexpr std::size_t max_metadata_bytes = std::size_t{1} << 20U;
/// Writing a tree out again is recursive, here and in subscribers.
inline constexpr std::size_t max_nesting = 64;
inline constexpr std::size_t max_channels = 16;
/// Of identifiers and descriptions, which end up in logs and file names.
inline constexpr std::size_t max_name_bytes = 256;

/// Ends the reading of a message or a table. It never leaves `parse_stream_message`.
class Fault : public Error {
 public:
  template <typename... Args>
  Fault(Reason reason, fmt::format_string<Args...> format, Args&&... args)
      : Error(format, std::forward<Args>(args)...), reason_(reason) {}

  [[nodiscard]] Reason reason() const { return reason_; }

 private:
  Reason reason_;
};

/// Returns what `read` does, and puts the field's name before the text of any fault.
template <typename Read>
auto within(std::string_view field, const Read& read) {
  try {
    return read();
  } catch (const Fault& fault) {
    throw Fault(fault.reason(), "{}: {}", excerpt_of(field), fault.what());
  }
}

inline Shape checked_shape(std::uint64_t rows, std::uint64_t columns) {
  const Shape shape{.rows = rows, .columns = columns};
  if (rows == 0 || columns == 0) throw Fault(Reason::malformed, "{} is empty", to_string(shape));
  if (rows > max_frame_pixels / columns) {
    throw Fault(Reason::too_large, "{} is over the limit of {} pixels", to_string(shape), max_frame_pixels);
  }
  return shape;
}

}  // namespace ringstream::parse
