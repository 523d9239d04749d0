#include "transport/source_peer.hpp"

#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>

#include "core/errors.hpp"

namespace ringstream {
namespace {

/// The kernel's own attempts grow ever further apart.
constexpr std::chrono::seconds peer_connect_timeout{4};
constexpr std::chrono::seconds peer_handshake_timeout{30};

SourceMessage source_message_of(zmtp::ReceiverSession::Message whole) {
  SourceMessage message;
  message.repeated = whole.repeated;
  message.parts.reserve(whole.parts.size());
  for (const Buffer& part : whole.parts) message.parts.emplace_back(part.bytes());
  message.storage = Buffer(std::make_shared<std::vector<Buffer>>(std::move(whole.parts)), {});
  return message;
}

}  // namespace

SourcePeer::SourcePeer(tcp::Socket socket, const SourceOptions& options, SourceReporter& reporter)
    : socket_(std::move(socket)),
      options_(options),
      reporter_(reporter),
      session_({.sender = options.subscribe ? zmtp::Sender::pub : zmtp::Sender::push,
                .longest_message = SourceSocket::longest_message,
                .keeps_all_parts = options.keeps_all_parts,
                .is_service = options.is_service,
                .allocate = options.allocate}),
      deadline_(Clock::now() + peer_connect_timeout),
      accepted_(options.bind) {
  tcp::keep_alive(socket_, tcp::KeepAlive(options.timeout));
}

void SourcePeer::read(std::size_t messages) {
  try {
    if (borrower_) borrower_->advance();
    while (!ended_ && !idle_ && messages_.size() < messages) {
      std::optional<SourceMessage> message = exchange_bytes();
      if (!message) break;
      messages_.push_back(std::move(*message));
    }
    if (!ended_ && !session_.ready() && Clock::now() >= deadline_) end();
  } catch (const std::exception& error) {
    note_handshake();
    session_.ready() ? reporter_.refused(error.what()) : reporter_.hung_up(error.what());
    ended_ = true;
  }
}

SourceMessage SourcePeer::take() {
  SourceMessage message = std::move(messages_.front());
  messages_.pop_front();
  return message;
}

void SourcePeer::hang_up() { shutdown(socket_.descriptor.get(), SHUT_WR); }

std::optional<SourceMessage> SourcePeer::exchange_bytes() {
  // Bounded, so that a sender that completes no message cannot hold up the others, or a stop.
  constexpr int most_reads = 64;
  for (int reads = 0;;) {
    std::optional<zmtp::ReceiverSession::Message> whole = session_.next();
    note_handshake();
    // What has arrived is still read when the peer takes no more.
    if (!send_answers() && !accepted_) break;
    if (whole && !whole->loan.empty()) fill_in_loan(*whole);
    if (whole && !whole->lacks_parts) return source_message_of(std::move(*whole));
    if (whole) {
      reporter_.skipped(fmt::format("it has over {} parts", zmtp::ReceiverSession::usual_most_parts));
      continue;
    }
    if (++reads > most_reads) return std::nullopt;
    const auto [first, second] = session_.room();
    const std::array<iovec, 2> room{{{first.data(), first.size()}, {second.data(), second.size()}}};
    const ssize_t count = readv(socket_.descriptor.get(), room.data(), room.size());
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
      idle_ = !session_.within_message();
      return std::nullopt;
    }
    if (count <= 0) break;
    session_.filled(static_cast<std::size_t>(count));
    read_bytes_ += static_cast<std::size_t>(count);
  }
  end();
  return std::nullopt;
}

/// False if the connection has failed. Nothing is sent unasked, not even to keep a sender's heartbeats content: once a
/// sender has closed its socket, any bytes from us make its machine discard what it has yet to send.
bool SourcePeer::send_answers() {
  std::string& outgoing = session_.outgoing();
  if (outgoing.empty()) return true;
  const ssize_t count = send(socket_.descriptor.get(), outgoing.data(), outgoing.size(), MSG_NOSIGNAL);
  if (count < 0) return errno == EAGAIN || errno == EINTR;
  outgoing.erase(0, static_cast<std::size_t>(count));
  accepted_ = true;
  // From each answer, however late our caller let it come: upon the last one the peer starts sending.
  deadline_ = Clock::now() + peer_handshake_timeout;
  return true;
}

void SourcePeer::note_handshake() {
  if (!session_.ready() || std::exchange(handshake_reported_, true)) return;
  if (session_.from_copy()) reporter_.copy_met(session_.detector());
  if (options_.borrowed_memory) borrower_.emplace(session_.memory_offer(), options_.borrowed_memory);
  reporter_.handshake_done();
}

void SourcePeer::fill_in_loan(zmtp::ReceiverSession::Message& message) {
  if (!borrower_) throw InputError("it lent memory that nobody asked for");
  unacknowledged_bytes_ += borrower_->fill_in(message.loan, message.parts, options_.allocate);
  // The relay keeps a message until it is acknowledged, which the kernel puts off for so few bytes.
  constexpr std::size_t most_unacknowledged = std::size_t{2} << 20U;
  if (unacknowledged_bytes_ < most_unacknowledged) return;
  unacknowledged_bytes_ = 0;
  tcp::acknowledge_now(socket_);
}

void SourcePeer::end() {
  ended_ = true;
  if (session_.ready()) return reporter_.lost(session_.within_message());
  accepted_ ? reporter_.hung_up() : reporter_.unreachable("nothing answers on that port");
}

pollfd SourcePeer::interest(Clock::time_point& until) {
  if (ended_) return {.fd = -1};
  // Waking for every packet costs the sender's side and ours a quarter of their rate.
  constexpr std::size_t most_awaited = std::size_t{256} << 10U;
  const std::size_t bytes = std::clamp<std::size_t>(session_.missing_bytes(), 1, most_awaited);
  if (std::exchange(awaited_bytes_, bytes) != bytes) tcp::readable_from(socket_, bytes);
  // Should a kernel never report so many bytes, this only slows the link.
  if (bytes > 1 || (borrower_ && borrower_->pending()))
    until = std::min(until, Clock::now() + std::chrono::milliseconds(10));
  if (!session_.ready()) until = std::min(until, deadline_);
  const int writing = session_.outgoing().empty() ? 0 : POLLOUT;
  return {.fd = socket_.descriptor.get(), .events = static_cast<short>(POLLIN | POLLRDHUP | writing)};
}

void SourcePeer::note_events(const pollfd& polled) {
  if (polled.revents != 0) idle_ = false;
  if ((polled.revents & (POLLRDHUP | POLLHUP)) != 0) leaving_ = true;
}

}  // namespace ringstream
