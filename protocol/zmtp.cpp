#include "protocol/zmtp.hpp"

#include <algorithm>

#include "core/errors.hpp"
#include "protocol/text.hpp"

namespace ringstream::zmtp {
namespace {

using namespace std::string_view_literals;

constexpr unsigned more_flag = 1;
constexpr unsigned long_flag = 2;
constexpr unsigned command_flag = 4;

constexpr std::size_t greeting_bytes = 64;
constexpr std::size_t longest_frame = 4096;
constexpr std::size_t most_prefixes = 4096;

std::size_t big_endian(std::string_view bytes) {
  std::size_t value = 0;
  for (const char byte : bytes) value = value << 8U | static_cast<unsigned char>(byte);
  return value;
}

std::string frame_head(unsigned flags, std::size_t size) {
  const bool is_long = size > 255;
  std::string head(1, static_cast<char>(flags | (is_long ? long_flag : 0)));
  for (unsigned byte = is_long ? 8 : 1; byte-- > 0;) head += static_cast<char>(size >> (8 * byte));
  return head;
}

std::string command_frame(std::string_view name, std::string_view data) {
  return frame_head(command_flag, 1 + name.size() + data.size())
      .append(1, static_cast<char>(name.size()))
      .append(name)
      .append(data);
}

/// Removes from `rest` a length of `length_bytes` and that much text, and returns the text.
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

void require_receiver_type(Sender sender, std::string_view properties) {
  std::string_view type = "nameless";
  while (!properties.empty()) {
    std::string name(take_counted(properties, 1));
    for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    const std::string_view value = take_counted(properties, 4);
    if (name == "socket-type") type = value;
  }
  const std::string_view expected = sender == Sender::pub ? "SUB" : "PULL";
  if (type == expected || (sender == Sender::pub && type == "XSUB")) return;
  throw InputError("it is a {} socket; expected {}", excerpt_of(type), expected);
}

}  // namespace

std::string greeting() {
  std::string bytes("\xff\0\0\0\0\0\0\0\1\x7f\3\1NULL"sv);
  bytes.resize(greeting_bytes);
  return bytes;
}

std::string part_head(std::size_t size, bool more) { return frame_head(more ? more_flag : 0, size); }

Buffer framed(std::span<const Buffer> parts) {
  std::size_t room = 0;
  for (const Buffer& part : parts) room += longest_part_head + part.size();
  const Buffer message = Buffer::allocate(room);
  std::byte* out = message.data();
  for (const Buffer& part : parts) {
    const std::string head = part_head(part.size(), &part != &parts.back());
    out = std::ranges::copy(bytes_of(head), out).out;
    out = std::ranges::copy(part.bytes(), out).out;
  }
  return message.slice(0, static_cast<std::size_t>(out - message.data()));
}

std::string SubscriberSession::take(std::string_view bytes) {
  unread_ += bytes;
  std::string reply;
  std::string_view input = unread_;
  while (const std::size_t used = stage_ == Stage::greeting ? read_greeting(input, reply) : read_frame(input, reply)) {
    input.remove_prefix(used);
  }
  unread_.erase(0, unread_.size() - input.size());
  return reply;
}

bool SubscriberSession::wants(std::string_view topic) const {
  return std::ranges::any_of(prefixes_, [topic](const std::string& prefix) { return topic.starts_with(prefix); });
}

std::size_t SubscriberSession::read_greeting(std::string_view input, std::string& reply) {
  constexpr std::size_t version_at = 10;
  constexpr std::size_t mechanism_at = 12;
  if ((!input.empty() && input.front() != '\xff') || (input.size() > version_at && input[version_at] < 3)) {
    throw InputError("it does not speak the protocol of ZeroMQ 4");
  }
  if (input.size() < greeting_bytes) return 0;
  if (!input.substr(mechanism_at).starts_with("NULL\0"sv)) throw InputError("it asks for a security mechanism");
  std::string properties = short_property("Socket-Type", sender_ == Sender::pub ? "PUB" : "PUSH");
  if (!repeats_.empty()) properties += short_property(repeats_property, repeats_);
  reply += command_frame("READY", properties);
  stage_ = Stage::handshake;
  return greeting_bytes;
}

std::size_t SubscriberSession::read_frame(std::string_view input, std::string& reply) {
  if (input.empty()) return 0;
  const auto flags = static_cast<unsigned char>(input.front());
  const std::size_t head_bytes = (flags & long_flag) != 0 ? 9 : 2;
  if (input.size() < head_bytes) return 0;
  const std::size_t size = big_endian(input.substr(1, head_bytes - 1));
  if (size > longest_frame) throw InputError("it sent {} bytes; expected a topic of under {}", size, longest_frame);
  if (input.size() < head_bytes + size) return 0;

  const std::string_view body = input.substr(head_bytes, size);
  if ((flags & command_flag) != 0) {
    obey(body, reply);
  } else if (!ready()) {
    throw InputError("it skipped the handshake");
  } else if (!std::exchange(within_message_, (flags & more_flag) != 0)) {
    // Before ZMTP 3.1, and from an XSUB socket, a subscription is a message that starts with 1.
    if (body.starts_with('\0') || body.starts_with('\1')) subscribe(body.substr(1), body.front() == '\1');
  }
  return head_bytes + size;
}

void SubscriberSession::obey(std::string_view command, std::string& reply) {
  constexpr std::size_t time_to_live_bytes = 2;
  const std::string_view name = take_counted(command, 1);
  if (!ready()) {
    if (name != "READY") throw InputError("it skipped the handshake");
    require_receiver_type(sender_, command);
    stage_ = Stage::ready;
  } else if (name == "SUBSCRIBE" || name == "CANCEL") {
    subscribe(command, name == "SUBSCRIBE");
  } else if (name == "PING" && command.size() >= time_to_live_bytes) {
    reply += command_frame("PONG", command.substr(time_to_live_bytes));
  }
}

void SubscriberSession::subscribe(std::string_view prefix, bool on) {
  if (!on) {
    if (const auto found = prefixes_.find(prefix); found != prefixes_.end()) prefixes_.erase(found);
    return;
  }
  prefixes_.emplace(prefix);
  if (prefixes_.size() > most_prefixes) throw InputError("it subscribed to over {} topics", most_prefixes);
}

}  // namespace ringstream::zmtp
