#include "protocol/zmtp_receiver.hpp"

#include <algorithm>

#include "core/errors.hpp"
#include "protocol/text.hpp"

namespace ringstream::zmtp {
namespace {

/// In the order of their numbers in version 2.
constexpr std::array<std::string_view, 11> socket_types{"PAIR",   "PUB",  "SUB",  "REQ",  "REP", "DEALER",
                                                        "ROUTER", "PULL", "PUSH", "XPUB", "XSUB"};

std::string_view receiver_of(Sender sender) { return sender == Sender::pub ? "SUB" : "PULL"; }

}  // namespace

// To ZeroMQ 2, the signature is a frame with an empty identity.
ReceiverSession::ReceiverSession(Options options)
    : options_(std::move(options)), outgoing_(greeting().substr(0, version_at)) {}

std::optional<ReceiverSession::Message> ReceiverSession::next() {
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
    if (!(stage_ < Stage::identity ? read_greeting() : read_head())) return std::nullopt;
  }
}

std::array<std::span<std::byte>, 2> ReceiverSession::room() {
  std::memmove(ahead_.data(), ahead_.data() + ahead_begin_, ahead_end_ - ahead_begin_);
  ahead_end_ -= std::exchange(ahead_begin_, 0);
  return {unfilled_, std::span(ahead_).subspan(ahead_end_)};
}

void ReceiverSession::filled(std::size_t bytes) {
  const std::size_t of_part = std::min(bytes, unfilled_.size());
  unfilled_ = unfilled_.subspan(of_part);
  ahead_end_ += bytes - of_part;
}

std::string_view ReceiverSession::unread() const {
  return as_text(std::span(ahead_).subspan(ahead_begin_, ahead_end_ - ahead_begin_));
}

bool ReceiverSession::read_greeting() {
  const std::string_view input = unread();
  if (!may_be_version_3(input.substr(0, version_at))) return read_version_1_greeting();
  if (stage_ == Stage::signature && input.size() >= version_at) {
    outgoing_ += greeting()[version_at];
    stage_ = Stage::version;
  }
  if (!may_be_version_3(input)) return read_version_2_greeting();
  if (stage_ == Stage::version && input.size() > version_at) {
    outgoing_ += greeting().substr(version_at + 1);
    stage_ = Stage::greeting;
  }
  if (input.size() < greeting_bytes) return false;
  require_no_security(input);
  outgoing_ += command_frame("READY", short_property("Socket-Type", receiver_of(options_.sender)) +
                                          (options_.is_service ? short_property(service_property, "1") : ""));
  const bool is_3_0 = input[version_at] == 3 && input[version_at + 1] == 0;
  subscription_ = is_3_0 ? part_head(1, false) + '\1' : command_frame("SUBSCRIBE", "");
  ahead_begin_ += greeting_bytes;
  stage_ = Stage::handshake;
  return true;
}

/// https://rfc.zeromq.org/spec/13/ has no greeting, and its publishers take no subscriptions.
bool ReceiverSession::read_version_1_greeting() {
  const std::optional<FrameHead> head = read_version_1_head(unread());
  if (!head) return false;
  // These flags are all that tells an identity from another protocol's text. ZeroMQ 2.1 sets the unused ones.
  const char flags = unread()[head->length - 1];
  if (flags != 0 && flags != '\x7e') throw InputError("it does not speak ZeroMQ's protocol");
  version_1_frames_ = true;
  stage_ = Stage::identity;
  return true;
}

/// https://rfc.zeromq.org/spec/15/
bool ReceiverSession::read_version_2_greeting() {
  const std::string_view input = unread();
  if (stage_ == Stage::version) {
    const auto own_type = std::ranges::find(socket_types, receiver_of(options_.sender)) - socket_types.begin();
    version_1_frames_ = input[version_at] == 0;
    // Its empty identity follows.
    outgoing_ += {static_cast<char>(own_type), static_cast<char>(version_1_frames_), 0};
    subscription_ = version_1_frames_ ? std::string{2, 0, 1} : part_head(1, false) + '\1';
    stage_ = Stage::greeting;
  }
  if (input.size() < version_at + 2) return false;
  const auto type = static_cast<unsigned char>(input[version_at + 1]);
  require_sender(type < socket_types.size() ? socket_types.at(type) : "nameless");
  ahead_begin_ += version_at + 2;
  stage_ = Stage::identity;
  return true;
}

bool ReceiverSession::read_head() {
  const std::optional<FrameHead> head = version_1_frames_ ? read_version_1_head(unread()) : read_frame_head(unread());
  if (!head) return false;
  if (!head->command && stage_ != Stage::identity) {
    if (!ready()) throw InputError("it skipped the handshake");
    begin_part(head->size, head->more);
    ahead_begin_ += head->length;
    return true;
  }
  if (head->size > longest_command) throw InputError("it sent a command of {} bytes", head->size);
  if (unread().size() < head->length + head->size) return false;
  stage_ == Stage::identity ? finish_handshake() : obey(unread().substr(head->length, head->size));
  ahead_begin_ += head->length + head->size;
  return true;
}

void ReceiverSession::obey(std::string_view command) {
  const std::string_view name = take_counted(command, 1);
  if (ready()) {
    if (name == loan_command) message_.loan = command;
    // A peer that does not read gets no more answers.
    if (outgoing_.size() < longest_command) outgoing_ += answer_to_heartbeat(name, command);
    return;
  }
  if (name != "READY") throw InputError("it skipped the handshake");
  if (const auto type = property_in(command, "Socket-Type")) require_sender(*type);
  if (options_.is_service && property_in(command, writer_property)) {
    throw InputError("it is a relay's port for the file writer; connect to its copy, by default on port 9998");
  }
  message_.repeated = property_in(command, repeats_property).has_value();
  from_copy_ = property_in(command, copy_property).has_value();
  detector_ = property_in(command, detector_property).value_or("");
  memory_offer_ = property_in(command, memory_property).value_or("");
  finish_handshake();
}

void ReceiverSession::require_sender(std::string_view socket_type) const {
  const bool fits =
      options_.sender == Sender::pub ? socket_type == "PUB" || socket_type == "XPUB" : socket_type == "PUSH";
  if (!fits) throw InputError("it is a {} socket", excerpt_of(socket_type));
}

void ReceiverSession::finish_handshake() {
  if (options_.sender == Sender::pub) outgoing_ += subscription_;
  stage_ = Stage::ready;
}

void ReceiverSession::begin_part(std::size_t size, bool more) {
  if (message_.parts.size() >= usual_most_parts) {
    message_bytes_ += excess_part_bytes;
    message_.lacks_parts = !options_.keeps_all_parts;
    if (message_.lacks_parts) message_.parts.pop_back();
  }
  if (size > options_.longest_message || message_bytes_ + size > options_.longest_message) {
    throw InputError("it sent a message of over {} bytes", options_.longest_message);
  }
  message_bytes_ += size;
  unfilled_ = message_.parts.emplace_back(options_.allocate(size)).bytes();
  in_last_part_ = !more;
}

}  // namespace ringstream::zmtp
