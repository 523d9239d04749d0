#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "protocol/zmtp_pull.hpp"
#include "transport/source_connection.hpp"
#include "transport/tcp.hpp"

namespace ringstream {
namespace {

class DirectSource final : public SourceConnection {
 public:
  DirectSource(SourceOptions options, std::string name, SourceSocket::Observer observer)
      : options_(std::move(options)), reporter_(options_, std::move(name), std::move(observer)) {
    if (alarm_.get() < 0) throw IoError("cannot connect to the source {}: out of file descriptors", endpoint());
  }

  [[nodiscard]] const std::string& endpoint() const override { return options_.endpoint; }

  std::optional<SourceMessage> receive() override {
    if (!message_) advance();
    return std::exchange(message_, std::nullopt);
  }

  bool wait(std::optional<SourceSocket::Duration> timeout) override {
    const auto deadline = timeout ? Clock::now() + *timeout : Clock::time_point::max();
    // The socket shows nothing of messages that were read together with the last one.
    if (!message_ && !caught_up_) advance();
    while (!message_) {
      const bool woken = !sleep_until(reporter_.connected() ? deadline : std::min(deadline, next_step_));
      advance();
      if (woken || Clock::now() >= deadline) break;
    }
    return message_.has_value();
  }

  /// The connection's end shows only behind its last message.
  void look() override {}

  void wake() override { eventfd_write(alarm_.get(), 1); }

  [[nodiscard]] std::uint64_t arrived_bytes() const override {
    return peer_ ? tcp::received_bytes(peer_->socket.descriptor.get()).value_or(0) : 0;
  }

 private:
  using Clock = std::chrono::steady_clock;

  static constexpr std::chrono::milliseconds retry_interval{100};
  /// The kernel's own attempts grow ever further apart.
  static constexpr std::chrono::seconds connect_timeout{4};
  static constexpr std::chrono::seconds handshake_timeout{30};

  struct Peer {
    Peer(tcp::Socket connecting, const SourceOptions& options)
        : socket(std::move(connecting)), session(SourceSocket::longest_message, options.allocate) {}

    tcp::Socket socket;
    zmtp::PullSession session;
    bool accepted = false;
    std::size_t awaited_bytes = 1;
  };

  /// False if woken.
  bool sleep_until(Clock::time_point time) {
    std::array<pollfd, 2> watched{{{.fd = alarm_.get(), .events = POLLIN}, {.fd = -1}}};
    if (peer_) {
      // Should a kernel never report so many bytes, this only slows the link.
      if (await_rest_of_part() > 1) time = std::min(time, Clock::now() + std::chrono::milliseconds(10));
      const int writing = peer_->session.outgoing().empty() ? 0 : POLLOUT;
      watched[1] = {.fd = peer_->socket.descriptor.get(), .events = static_cast<short>(POLLIN | writing)};
    }
    const auto span = std::clamp<Clock::duration>(time - Clock::now(), {}, std::chrono::hours(1));
    poll(watched.data(), watched.size(), static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(span).count()));
    eventfd_t rings = 0;
    return watched[0].revents == 0 || eventfd_read(alarm_.get(), &rings) != 0;
  }

  /// Waking for every packet costs the sender's side and ours a quarter of their rate. Returns how many bytes must
  /// come.
  std::size_t await_rest_of_part() {
    constexpr std::size_t most = std::size_t{256} << 10U;
    const std::size_t bytes = std::clamp<std::size_t>(peer_->session.missing_bytes(), 1, most);
    if (std::exchange(peer_->awaited_bytes, bytes) != bytes) tcp::readable_from(peer_->socket, bytes);
    return bytes;
  }

  void advance() {
    caught_up_ = true;
    if (!peer_ && Clock::now() >= next_step_) connect();
    if (!peer_) return;
    try {
      if (exchange_bytes() && (reporter_.connected() || Clock::now() < next_step_)) return;
      peer_->accepted ? reporter_.hung_up() : reporter_.unreachable("nothing answers on that port");
    } catch (const zmtp::OtherProtocol&) {
      throw;
    } catch (const std::exception& error) {
      note_handshake();
      reporter_.connected() ? reporter_.refused(error.what()) : reporter_.hung_up(error.what());
    }
    peer_.reset();
    reporter_.set_connected(false);
    next_step_ = Clock::now() + retry_interval;
  }

  void connect() {
    try {
      peer_.emplace(tcp::begin_connecting(endpoint()), options_);
      tcp::keep_alive(peer_->socket, tcp::KeepAlive(options_.timeout));
    } catch (const IoError& error) {
      reporter_.unreachable(error.what());
    }
    next_step_ = Clock::now() + (peer_ ? connect_timeout : retry_interval);
  }

  /// Until a message is whole or nothing more has come. False if the connection has ended.
  bool exchange_bytes() {
    while (true) {
      std::optional<zmtp::PullSession::Message> whole = peer_->session.next();
      note_handshake();
      // What has arrived is still read when the peer takes no more.
      if (!send_outgoing() && !peer_->accepted) return false;
      if (whole && whole->too_many_parts) {
        reporter_.skipped(fmt::format("it has over {} parts", zmtp::PullSession::most_parts));
        continue;
      }
      if (whole) {
        keep(std::move(*whole));
        return true;
      }
      const auto [first, second] = peer_->session.room();
      const std::array<iovec, 2> room{{{first.data(), first.size()}, {second.data(), second.size()}}};
      const ssize_t count = readv(peer_->socket.descriptor.get(), room.data(), room.size());
      if (count <= 0) return count < 0 && (errno == EAGAIN || errno == EINTR);
      peer_->session.filled(static_cast<std::size_t>(count));
    }
  }

  /// False if the connection has failed.
  bool send_outgoing() {
    std::string& outgoing = peer_->session.outgoing();
    if (outgoing.empty()) return true;
    const ssize_t count = send(peer_->socket.descriptor.get(), outgoing.data(), outgoing.size(), MSG_NOSIGNAL);
    if (count < 0) return errno == EAGAIN || errno == EINTR;
    outgoing.erase(0, static_cast<std::size_t>(count));
    if (!std::exchange(peer_->accepted, true)) next_step_ = Clock::now() + handshake_timeout;
    return true;
  }

  void note_handshake() {
    if (!reporter_.connected() && peer_->session.ready()) reporter_.handshake_done();
  }

  void keep(zmtp::PullSession::Message whole) {
    caught_up_ = false;
    SourceMessage& message = message_.emplace();
    message.repeated = whole.repeated;
    for (const Buffer& part : whole.parts) message.parts.emplace_back(part.bytes());
    message.storage = Buffer(std::make_shared<std::vector<Buffer>>(std::move(whole.parts)), {});
  }

  const SourceOptions options_;
  SourceReporter reporter_;
  const tcp::Descriptor alarm_{eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
  std::optional<Peer> peer_;
  /// Until the handshake is done: when to connect, or to give up the attempt.
  Clock::time_point next_step_;
  std::optional<SourceMessage> message_;
  /// The last `advance` found no whole message.
  bool caught_up_ = true;
};

}  // namespace

std::unique_ptr<SourceConnection> make_direct_source(const SourceOptions& options, const std::string& name,
                                                     const SourceSocket::Observer& observer) {
  return std::make_unique<DirectSource>(options, name, observer);
}

}  // namespace ringstream
