#include "transport/sender_connection.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <random>

#include "core/errors.hpp"
#include "protocol/text.hpp"
#include "protocol/zmtp_wire.hpp"
#include "transport/memory_lender.hpp"

namespace ringstream {
namespace {

constexpr std::size_t most_pieces_in_a_write = 512;

zmtp::Properties properties_of_connection(zmtp::Properties properties, bool repeats, const LoanAccount* account) {
  if (repeats) {
    std::random_device random;
    properties[zmtp::repeats_property] = fmt::format("{:08x}{:08x}", random(), random());
  }
  if (account != nullptr) properties[zmtp::memory_property] = account->offer().text();
  return properties;
}

void throw_unless_transient(int error) {
  if (error != EAGAIN && error != EINTR) throw IoError("{}", system_error_text(error));
}

}  // namespace

SenderConnection::SenderConnection(tcp::Socket socket, zmtp::Sender sender, Supply& supply, SharedMessage opening,
                                   zmtp::Properties properties, std::shared_ptr<LoanAccount> account)
    : socket_(std::move(socket)),
      sender_(sender),
      supply_(supply),
      opening_(std::move(opening)),
      account_(std::move(account)),
      session_(sender, properties_of_connection(std::move(properties), opening_ != nullptr, account_.get())) {
  queue_text(zmtp::greeting());
}

SenderConnection::~SenderConnection() {
  settle();
  for (const Outgoing& unacknowledged : outgoing_) {
    if (unacknowledged.ticket) supply_.take_back(*unacknowledged.ticket);
  }
}

pollfd SenderConnection::interest() const {
  return {.fd = socket_.descriptor.get(), .events = static_cast<short>(unwritten_.empty() ? POLLIN : POLLIN | POLLOUT)};
}

void SenderConnection::read() {
  std::array<char, 4096> input{};
  const ssize_t count = recv(socket_.descriptor.get(), input.data(), input.size(), 0);
  if (count == 0) throw IoError("it hung up");
  if (count < 0) return throw_unless_transient(errno);
  const bool in_handshake = !ready();
  std::string reply = session_.take({input.data(), static_cast<std::size_t>(count)});
  // Any traffic answers a heartbeat, so answers need not pile up behind it.
  if (!reply.empty() && (in_handshake || unwritten_.empty())) queue_text(std::move(reply));
  if (ready() && opening_) queue_message(std::exchange(opening_, nullptr), std::nullopt);
}

void SenderConnection::queue_bytes(Bytes bytes) {
  if (!bytes.empty()) unwritten_.push_back(bytes);
  queued_ += bytes.size();
  outgoing_.back().end = queued_;
}

void SenderConnection::queue_text(std::string text) {
  queue_bytes(bytes_of(outgoing_.emplace_back(Outgoing{.framing = std::move(text)}).framing));
}

void SenderConnection::queue_message(SharedMessage message, std::optional<std::uint64_t> ticket) {
  const std::optional<shared_memory::Loan> loan = account_ ? account_->lend(message) : std::nullopt;
  if (loan) queue_text(zmtp::command_frame(zmtp::loan_command, loan->text()));
  Outgoing& outgoing = outgoing_.emplace_back(Outgoing{.ticket = ticket, .message = std::move(message)});
  const std::vector<Bytes>& parts = outgoing.message->parts;
  // With this room the heads stay where they are.
  outgoing.framing.reserve(zmtp::longest_part_head * parts.size());
  for (std::size_t index = 0; index < parts.size(); ++index) {
    const bool lent = loan && std::ranges::count(loan->parts, index, &shared_memory::Loan::Part::index) > 0;
    const Bytes part = lent ? Bytes() : parts[index];
    const std::size_t head = outgoing.framing.size();
    outgoing.framing += zmtp::part_head(part.size(), index + 1 < parts.size());
    queue_bytes(bytes_of(outgoing.framing).subspan(head));
    queue_bytes(part);
  }
}

/// Small messages share a system call.
bool SenderConnection::borrow() {
  constexpr std::size_t enough_bytes = std::size_t{256} << 10U;
  while (queued_ - written_ < enough_bytes && unwritten_.size() < most_pieces_in_a_write / 2) {
    std::optional<Supply::Loan> loan = supply_.lend();
    if (!loan) break;
    queue_message(std::move(loan->message), loan->ticket);
  }
  return !unwritten_.empty();
}

bool SenderConnection::write(bool may_borrow) {
  if (may_borrow && unwritten_.empty()) borrow();
  if (unwritten_.empty()) return false;

  std::array<iovec, most_pieces_in_a_write> pieces;
  msghdr header{.msg_iov = pieces.data(), .msg_iovlen = std::min(pieces.size(), unwritten_.size())};
  for (std::size_t index = 0; index < header.msg_iovlen; ++index) {
    pieces[index] = {const_cast<std::byte*>(unwritten_[index].data()), unwritten_[index].size()};
  }
  const ssize_t count = sendmsg(socket_.descriptor.get(), &header, MSG_NOSIGNAL);
  if (count < 0) {
    throw_unless_transient(errno);
    return false;
  }
  written_ += static_cast<std::size_t>(count);
  for (auto left = static_cast<std::size_t>(count); left > 0;) {
    Bytes& piece = unwritten_.front();
    const std::size_t gone = std::min(left, piece.size());
    left -= gone;
    piece = piece.subspan(gone);
    if (piece.empty()) unwritten_.pop_front();
  }
  return unwritten_.empty();
}

void SenderConnection::settle() {
  if (outgoing_.empty()) return;
  const std::optional<std::size_t> unacknowledged =
      sender_ == zmtp::Sender::push ? tcp::unacknowledged_bytes(socket_) : 0;
  if (!unacknowledged) return;
  for (; !outgoing_.empty() && outgoing_.front().end + *unacknowledged <= written_; outgoing_.pop_front()) {
    if (const auto ticket = outgoing_.front().ticket) supply_.delivered(*ticket);
  }
}

void SenderConnection::finish() { shutdown(socket_.descriptor.get(), SHUT_WR); }

}  // namespace ringstream
