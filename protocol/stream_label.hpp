#pragma once

#include <cstdint>
#include <optional>

#include "protocol/stream.hpp"

namespace ringstream {

/// What a message of the stream says it is.
struct StreamLabel {
  enum class Kind : std::uint8_t { start, image, end, other };

  Kind kind = Kind::other;
  std::optional<std::uint64_t> series;
  std::optional<std::uint64_t> frame;
  /// MAX IV counts its messages, and names no series.
  std::optional<std::uint64_t> message_number;
  /// Of the kind `other`, but a `SideMessage` and so a proper part of its stream.
  bool is_side = false;
};

/// What a start says of the messages that follow it.
struct Announcement {
  std::optional<std::uint64_t> images;
  /// Some may come before the first image.
  bool side_messages = false;
};

/// Of all parts of a start. Safe on any input; it decodes no masks.
Announcement announcement_of(std::span<const Bytes> start);

// Both read the first part of a message. Safe on any input; they decode no pixels and no masks.
StreamLabel label_of(Bytes first_part);
/// Nothing if it is neither JSON nor CBOR. A damaged message is taken for DECTRIS's.
std::optional<StreamVersion> stream_version_of(Bytes first_part);

}  // namespace ringstream
