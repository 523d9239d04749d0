#include "protocol/zmtp_pull.hpp"

#include <algorithm>

#include "protocol/text.hpp"
#include "protocol/zmtp.hpp"
#include "protocol/zmtp_wire.hpp"

namespace ringstream::zmtp {

PullSession::PullSession(std::size_t longest_message, Allocate allocate)
    : longest_message_(longest_message), allocate_(std::move(allocate)), outgoing_(greeting().substr(0, version_at)) {}

std::optional<PullSession::Message> PullSession::next() {
  while (true) {
    const std::size_t taken = std::min(unfilled_.size(), ahead_end_ - ahead_begin_);
    std::ranges::copy(std::span(ahead_).subspan(ahead_begin_, taken), unfilled_.begin());
    unfilled_ = unfilled_.subspan(taken);
    ahead_begin_ += taken;
    if (!unfilled_.empty()) return std::nullopt;
    if (std::exchange(in_last_part_, false)) {
      message_bytes_ = 0;
      return std::exchange(message_, {});
    }
    if (!(stage_ < Stage::handshake ? read_greeting() : read_head())) return std::nullopt;
  }
}

std::array<std::span<std::byte>, 2> PullSession::room() {
  std::memmove(ahead_.data(), ahead_.data() + ahead_begin_, ahead_end_ - ahead_begin_);
  ahead_end_ -= std::exchange(ahead_begin_, 0);
  return {unfilled_, std::span(ahead_).subspan(ahead_end_)};
}

void PullSession::filled(std::size_t bytes) {
  const std::size_t of_part = std::min(bytes, unfilled_.size());
  unfilled_ = unfilled_.subspan(of_part);
  ahead_end_ += bytes - of_part;
}

std::string_view PullSession::unread() const {
  return as_text(std::span(ahead_).subspan(ahead_begin_, ahead_end_ - ahead_begin_));
}

bool PullSession::read_greeting() {
  const std::string_view input = unread();
  if (!may_be_version_3(input)) throw OtherProtocol("it does not speak the protocol of ZeroMQ 4");
  if (stage_ == Stage::version && input.size() > version_at) {
    outgoing_ += greeting().substr(version_at);
    stage_ = Stage::greeting;
  }
  if (input.size() < greeting_bytes) return false;
  require_no_security(input);
  outgoing_ += command_frame("READY", short_property("Socket-Type", "PULL"));
  ahead_begin_ += greeting_bytes;
  stage_ = Stage::handshake;
  return true;
}

bool PullSession::read_head() {
  const std::optional<FrameHead> head = read_frame_head(unread());
  if (!head) return false;
  if (!head->command) {
    if (!ready()) throw InputError("it skipped the handshake");
    begin_part(head->size, head->more);
    ahead_begin_ += head->length;
    return true;
  }
  if (head->size > longest_command) throw InputError("it sent a command of {} bytes", head->size);
  if (unread().size() < head->length + head->size) return false;
  obey(unread().substr(head->length, head->size));
  ahead_begin_ += head->length + head->size;
  return true;
}

void PullSession::obey(std::string_view command) {
  const std::string_view name = take_counted(command, 1);
  if (ready()) {
    // A peer that does not read gets no more answers.
    if (outgoing_.size() < longest_command) outgoing_ += answer_to_heartbeat(name, command);
    return;
  }
  if (name != "READY") throw InputError("it skipped the handshake");
  const std::string_view type = property_in(command, "Socket-Type").value_or("nameless");
  if (type != "PUSH") throw InputError("it is a {} socket", excerpt_of(type));
  message_.repeated = property_in(command, repeats_property).has_value();
  stage_ = Stage::ready;
}

void PullSession::begin_part(std::size_t size, bool more) {
  if (message_.parts.size() == most_parts) {
    message_.too_many_parts = true;
    message_.parts.pop_back();
    // So that empty parts without end also meet the limit.
    constexpr std::size_t excess_part_bytes = 1024;
    message_bytes_ += excess_part_bytes;
  }
  if (size > longest_message_ || message_bytes_ + size > longest_message_) {
    throw InputError("it sent a message of over {} bytes", longest_message_);
  }
  message_bytes_ += size;
  unfilled_ = message_.parts.emplace_back(allocate_(size)).bytes();
  in_last_part_ = !more;
}

}  // namespace ringstream::zmtp
