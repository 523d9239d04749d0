#pragma once

#include <cstdint>
#include <optional>

#include "core/buffer.hpp"

namespace ringstream {

/// What a message of the stream says it is.
struct StreamLabel {
  enum class Kind : std::uint8_t { start, image, end, other };

  Kind kind = Kind::other;
  std::optional<std::uint64_t> series;
  std::optional<std::uint64_t> frame;
};

/// Reads that from the first part of a Stream V1 or V2 message. Safe on any input; decodes no pixels and no masks.
StreamLabel label_of(Bytes first_part);

}  // namespace ringstream
