#include "protocol/zmtp_wire.hpp"

#include <algorithm>
#include <cctype>

#include "core/errors.hpp"

namespace ringstream::zmtp {
namespace {

constexpr unsigned more_flag = 1;
constexpr unsigned long_flag = 2;
constexpr unsigned command_flag = 4;

std::size_t big_endian(std::string_view bytes) {
  std::size_t value = 0;
  for (const char byte : bytes) value = value << 8U | static_cast<unsigned char>(byte);
  return value;
}

}  // namespace

bool may_be_version_3(std::string_view greeting) {
  // ZeroMQ 2 starts with a frame, whose flags lie in the signature's last byte.
  return (greeting.empty() || greeting.front() == '\xff') &&
         (greeting.size() < version_at || static_cast<unsigned char>(greeting[version_at - 1]) % 2 == 1) &&
         (greeting.size() <= version_at || greeting[version_at] >= 3);
}

void require_no_security(std::string_view greeting) {
  using std::string_view_literals::operator""sv;
  constexpr std::size_t mechanism_at = 12;
  if (!greeting.substr(mechanism_at).starts_with("NULL\0"sv)) throw InputError("it asks for a security mechanism");
}

std::optional<FrameHead> read_frame_head(std::string_view input) {
  if (input.empty()) return std::nullopt;
  const auto flags = static_cast<unsigned char>(input.front());
  const std::size_t length = (flags & long_flag) != 0 ? 9 : 2;
  if (input.size() < length) return std::nullopt;
  return FrameHead{.length = length,
                   .size = big_endian(input.substr(1, length - 1)),
                   .more = (flags & more_flag) != 0,
                   .command = (flags & command_flag) != 0};
}

std::optional<FrameHead> read_version_1_head(std::string_view input) {
  const bool is_long = input.starts_with('\xff');
  const std::size_t length = is_long ? 10 : 2;
  if (input.size() < length) return std::nullopt;
  const std::size_t size_with_flags = big_endian(is_long ? input.substr(1, 8) : input.substr(0, 1));
  if (size_with_flags == 0) throw InputError("it does not speak ZeroMQ's protocol");
  const auto flags = static_cast<unsigned char>(input[length - 1]);
  return FrameHead{.length = length, .size = size_with_flags - 1, .more = (flags & more_flag) != 0};
}

std::string frame_head(std::size_t size, bool more, bool command) {
  const bool is_long = size > 255;
  std::string head(
      1, static_cast<char>((more ? more_flag : 0) | (is_long ? long_flag : 0) | (command ? command_flag : 0)));
  for (unsigned byte = is_long ? 8 : 1; byte-- > 0;) head += static_cast<char>(size >> (8 * byte));
  return head;
}

std::string command_frame(std::string_view name, std::string_view data) {
  return frame_head(1 + name.size() + data.size(), false, true)
      .append(1, static_cast<char>(name.size()))
      .append(name)
      .append(data);
}

std::string_view take_counted(std::string_view& rest, std::size_t length_bytes) {
  const std::size_t length = big_endian(rest.substr(0, length_bytes));
  if (rest.size() < length_bytes + length) throw InputError("it sent a command that ends early");
  const std::string_view text = rest.substr(length_bytes, length);
  rest.remove_prefix(length_bytes + length);
  return text;
}

std::string short_property(std::string_view name, std::string_view value) {
  return std::string(1, static_cast<char>(name.size()))
      .append(name)
      .append(3, '\0')
      .append(1, static_cast<char>(value.size()))
      .append(value);
}

std::optional<std::string_view> property_in(std::string_view properties, std::string_view name) {
  const auto lower = [](char letter) { return std::tolower(static_cast<unsigned char>(letter)); };
  while (!properties.empty()) {
    const std::string_view key = take_counted(properties, 1);
    const std::string_view value = take_counted(properties, 4);
    if (std::ranges::equal(key, name, {}, lower, lower)) return value;
  }
  return std::nullopt;
}

std::string answer_to_heartbeat(std::string_view name, std::string_view data) {
  constexpr std::size_t time_to_live_bytes = 2;
  if (name != "PING" || data.size() < time_to_live_bytes) return {};
  return command_frame("PONG", data.substr(time_to_live_bytes));
}

}  // namespace ringstream::zmtp
