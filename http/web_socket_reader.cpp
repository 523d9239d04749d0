#include "http/web_socket_reader.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>

namespace ringstream {

std::optional<WebSocketReader::Frame> WebSocketReader::next(std::size_t largest) {
  const auto head = number(2);
  if (!head) return std::nullopt;
  Frame frame{.opcode = static_cast<unsigned>(*head >> 8U & 0x0FU), .ends_message = (*head & 0x8000U) != 0};
  const bool masked = (*head & 0x80U) != 0;
  const bool extended = (*head & 0x7000U) != 0;
  const bool control = (frame.opcode & 0x08U) != 0;
  if (!masked || extended) return std::nullopt;

  constexpr std::uint64_t longest_short = 125;
  std::optional<std::uint64_t> size = *head & 0x7FU;
  if (*size > longest_short) size = number(*size == longest_short + 1 ? 2 : 8);
  if (!size || *size > (control ? longest_short : largest)) return std::nullopt;

  std::array<std::byte, 4> mask{};
  frame.payload.resize(*size);
  const auto payload = std::as_writable_bytes(std::span(frame.payload));
  if (!fill(mask) || !fill(payload)) return std::nullopt;
  for (std::size_t index = 0; index < payload.size(); ++index) payload[index] ^= mask[index % mask.size()];
  return frame;
}

bool WebSocketReader::fill(std::span<std::byte> bytes) {
  constexpr int ping_milliseconds = 5000;
  constexpr int most_unanswered_pings = 5;
  int unanswered = 0;
  while (!bytes.empty()) {
    pollfd readable{.fd = socket_, .events = POLLIN, .revents = 0};
    if (::poll(&readable, 1, ping_milliseconds) == 0) {
      if (++unanswered > most_unanswered_pings) return false;
      ping_();
      continue;
    }
    const ssize_t size = ::recv(socket_, bytes.data(), bytes.size(), MSG_DONTWAIT);
    if (size == 0 || (size < 0 && errno != EINTR && errno != EAGAIN)) return false;
    if (size > 0) bytes = bytes.subspan(static_cast<std::size_t>(size));
  }
  return true;
}

/// Big-endian, of at most 8 bytes.
std::optional<std::uint64_t> WebSocketReader::number(std::size_t bytes) {
  std::array<std::byte, 8> room{};
  const auto digits = std::span(room).first(bytes);
  if (!fill(digits)) return std::nullopt;
  std::uint64_t value = 0;
  for (const std::byte digit : digits) value = value << 8U | std::to_integer<std::uint64_t>(digit);
  return value;
}

}  // namespace ringstream
