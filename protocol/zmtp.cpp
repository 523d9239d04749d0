#include "protocol/zmtp.hpp"

#include <algorithm>
#include <utility>

#include "core/errors.hpp"
#include "protocol/text.hpp"
#include "protocol/zmtp_wire.hpp"

namespace ringstream::zmtp {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t most_prefixes = 4096;

void require_receiver_type(Sender sender, std::string_view properties) {
  const std::string_view type = property_in(properties, "Socket-Type").value_or("nameless");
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

std::string part_head(std::size_t size, bool more) { return frame_head(size, more, false); }

std::string SenderSession::take(std::string_view bytes) {
  unread_ += bytes;
  std::string reply;
  std::string_view input = unread_;
  while (const std::size_t used = stage_ == Stage::greeting ? read_greeting(input, reply) : read_frame(input, reply)) {
    input.remove_prefix(used);
  }
  unread_.erase(0, unread_.size() - input.size());
  return reply;
}

bool SenderSession::wants(std::string_view topic) const {
  return std::ranges::any_of(prefixes_, [topic](const std::string& prefix) { return topic.starts_with(prefix); });
}

std::size_t SenderSession::read_greeting(std::string_view input, std::string& reply) {
  if (!may_be_version_3(input)) throw InputError("it does not speak the protocol of ZeroMQ 4");
  if (input.size() < greeting_bytes) return 0;
  require_no_security(input);
  std::string properties = short_property("Socket-Type", sender_ == Sender::pub ? "PUB" : "PUSH");
  for (const auto& [name, value] : properties_) properties += short_property(name, value);
  reply += command_frame("READY", properties);
  stage_ = Stage::handshake;
  return greeting_bytes;
}

std::size_t SenderSession::read_frame(std::string_view input, std::string& reply) {
  const std::optional<FrameHead> head = read_frame_head(input);
  if (!head) return 0;
  if (head->size > longest_command) {
    throw InputError("it sent {} bytes; expected a topic of under {}", head->size, longest_command);
  }
  if (input.size() < head->length + head->size) return 0;

  const std::string_view body = input.substr(head->length, head->size);
  if (head->command) {
    obey(body, reply);
  } else if (!ready()) {
    throw InputError("it skipped the handshake");
  } else if (!std::exchange(within_message_, head->more)) {
    // Before ZMTP 3.1, and from an XSUB socket, a subscription is a message that starts with 1.
    if (body.starts_with('\0') || body.starts_with('\1')) subscribe(body.substr(1), body.front() == '\1');
  }
  return head->length + head->size;
}

void SenderSession::obey(std::string_view command, std::string& reply) {
  const std::string_view name = take_counted(command, 1);
  if (!ready()) {
    if (name != "READY") throw InputError("it skipped the handshake");
    require_receiver_type(sender_, command);
    // Closing would keep our own properties from telling it why.
    turned_away_ = properties_.contains(writer_property) && property_in(command, service_property);
    if (!turned_away_) stage_ = Stage::ready;
  } else if (name == "SUBSCRIBE" || name == "CANCEL") {
    subscribe(command, name == "SUBSCRIBE");
  } else {
    reply += answer_to_heartbeat(name, command);
  }
}

void SenderSession::subscribe(std::string_view prefix, bool on) {
  if (!on) {
    if (const auto found = prefixes_.find(prefix); found != prefixes_.end()) prefixes_.erase(found);
    return;
  }
  prefixes_.emplace(prefix);
  if (prefixes_.size() > most_prefixes) throw InputError("it subscribed to over {} topics", most_prefixes);
}

}  // namespace ringstream::zmtp
