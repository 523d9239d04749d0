#include "core/errors.hpp"
#include "protocol/text.hpp"
#include "protocol/zmtp.hpp"
#include "protocol/zmtp_receiver.hpp"
#include "protocol/zmtp_wire.hpp"
#include "tests/fuzz/target.hpp"
#include "transport/shared_memory.hpp"

namespace ringstream::fuzz {
namespace {

/// A message as it goes over the connection.
std::string framed(std::span<const Buffer> parts) {
  std::string bytes;
  for (const Buffer& part : parts)
    (bytes += zmtp::part_head(part.size(), &part != &parts.back())) += as_text(part.bytes());
  return bytes;
}

/// The replies and what is then wanted, or nothing if the peer is refused.
std::optional<std::string> zmtp_outcome(zmtp::Sender sender, std::string_view bytes, std::size_t piece) {
  zmtp::SenderSession session(sender);
  std::string outcome;
  try {
    for (std::size_t at = 0; at < bytes.size(); at += piece) outcome += session.take(bytes.substr(at, piece));
  } catch (const InputError&) {
    return std::nullopt;
  }
  for (const char* topic : {"", "status/", "pattern/radial/"}) outcome += session.wants(topic) ? 'y' : 'n';
  return outcome;
}

bool run_zmtp(Bytes input) {
  bool accepted = false;
  for (const zmtp::Sender sender : {zmtp::Sender::pub, zmtp::Sender::push}) {
    const auto whole = zmtp_outcome(sender, as_text(input), input.size());
    require(whole == zmtp_outcome(sender, as_text(input), 1 + input.size() % 13));
    accepted = accepted || whole;
  }
  return accepted;
}

std::vector<std::string> zmtp_seeds() {
  using namespace std::string_literals;
  const auto command = [](const std::string& name, const std::string& data) {
    return "\4" + little_endian(1 + name.size() + data.size(), 1) + little_endian(name.size(), 1) + name + data;
  };
  const std::vector message{Buffer::copy_of(bytes_of("\1status/")), Buffer::copy_of(bytes_of(std::string(300, 'x')))};
  return {zmtp::greeting() + command("READY", "\13Socket-Type\0\0\0\3SUB"s) + command("SUBSCRIBE", "pattern/") +
              command("PING", "\0\1abc"s) + command("CANCEL", "pattern/"),
          zmtp::greeting() + command("READY", "\13Socket-Type\0\0\0\4PULL"s) + command("PING", "\0\1"s),
          zmtp::greeting() + command("READY", "\10Identity\0\0\0\0\13Socket-Type\0\0\0\4XSUB"s) + framed(message)};
}

constexpr std::size_t longest_pulled_message = 20000;

struct Pulled {
  std::vector<std::vector<std::string>> messages;
  std::string answers;
  bool refused = false;

  bool operator==(const Pulled&) const = default;
};

Pulled pulled_in_pieces(zmtp::Sender sender, Bytes bytes, std::size_t piece) {
  zmtp::ReceiverSession session(
      {.sender = sender, .longest_message = longest_pulled_message, .keeps_all_parts = sender == zmtp::Sender::pub});
  Pulled pulled;
  try {
    while (!bytes.empty()) {
      std::size_t filled = 0;
      for (const std::span<std::byte> room : session.room()) {
        const std::size_t count = std::min({room.size(), bytes.size(), piece - filled});
        std::ranges::copy(bytes.first(count), room.begin());
        bytes = bytes.subspan(count);
        filled += count;
      }
      require(filled > 0);
      session.filled(filled);
      while (const auto message = session.next()) {
        std::vector<std::string>& parts = pulled.messages.emplace_back();
        std::size_t size = 0;
        for (const Buffer& part : message->parts) size += parts.emplace_back(as_text(part.bytes())).size();
        const std::size_t excess = parts.size() - std::min(parts.size(), zmtp::ReceiverSession::usual_most_parts);
        require(!parts.empty() && size + excess * zmtp::ReceiverSession::excess_part_bytes <= longest_pulled_message);
        require(excess == 0 || sender == zmtp::Sender::pub);
      }
    }
  } catch (const InputError&) {
    pulled.refused = true;
  }
  pulled.answers = session.outgoing();
  return pulled;
}

bool run_zmtp_pull(Bytes input) {
  bool accepted = false;
  for (const zmtp::Sender sender : {zmtp::Sender::pub, zmtp::Sender::push}) {
    const Pulled whole = pulled_in_pieces(sender, input, input.size());
    require(whole == pulled_in_pieces(sender, input, 1 + input.size() % 13));
    accepted = accepted || (!whole.refused && !whole.messages.empty());
  }
  return accepted;
}

std::vector<std::string> zmtp_pull_seeds() {
  using namespace std::string_literals;
  const std::vector parts{Buffer::copy_of(bytes_of("{}")), Buffer(), Buffer::copy_of(bytes_of(std::string(9000, 'x')))};
  const std::string type = zmtp::short_property("Socket-Type", "PUSH");
  const std::string signature = zmtp::greeting().substr(0, zmtp::version_at);
  const std::string version_1_message = "\3\1{}\xff\0\0\0\0\0\0\1\1\0"s + std::string(256, 'x');
  return {"\1\0"s + version_1_message,
          signature + "\0\10\1\0"s + version_1_message,
          signature + "\1\1\0\2id"s + framed(parts),
          zmtp::greeting() + zmtp::command_frame("READY", zmtp::short_property("Socket-Type", "XPUB")) +
              framed(std::vector<Buffer>(1030)),
          zmtp::greeting() + zmtp::command_frame("READY", type) + framed(parts) + framed(std::span(parts).first(2)),
          zmtp::greeting() + zmtp::command_frame("READY", zmtp::short_property(zmtp::repeats_property, "1") + type) +
              zmtp::command_frame("PING", "..abc") + framed(std::span(parts).first(1))};
}

bool run_zmtp_loan(Bytes input) {
  constexpr std::size_t parts = 4;
  constexpr std::size_t memory = 1000;
  if (shared_memory::read_offer(as_text(input))) return true;
  try {
    const shared_memory::Loan loan = shared_memory::read_loan(as_text(input), parts, memory);
    require(loan.text() == as_text(input));
    for (const auto& [index, offset, size] : loan.parts) {
      require(index < parts && offset <= memory && size <= memory && offset + size <= memory);
    }
    return true;
  } catch (const InputError&) {
    return false;
  }
}

std::vector<std::string> zmtp_loan_seeds() {
  return {shared_memory::Offer{12, 345}.text(), shared_memory::Loan{7, {{0, 0, 64}, {3, 64, 936}}}.text()};
}

}  // namespace

std::vector<Target> zmtp_targets() {
  return {{"zmtp", run_zmtp, zmtp_seeds},
          {"zmtp_pull", run_zmtp_pull, zmtp_pull_seeds},
          {"zmtp_loan", run_zmtp_loan, zmtp_loan_seeds}};
}

}  // namespace ringstream::fuzz
