#include <sys/eventfd.h>

#include <algorithm>
#include <future>
#include <list>
#include <thread>

#include "core/errors.hpp"
#include "transport/ipc.hpp"
#include "transport/source_peer.hpp"

namespace ringstream {
namespace {

/// A name server can take longer to answer than a supervisor or a stop would wait, so nobody waits for its thread.
std::future<tcp::Socket> dial(const std::string& endpoint) {
  std::packaged_task<tcp::Socket()> task(
      [endpoint] { return (ipc::is_endpoint(endpoint) ? ipc::begin_connecting : tcp::begin_connecting)(endpoint); });
  std::future<tcp::Socket> socket = task.get_future();
  tcp::names_its_host(endpoint) ? std::thread(std::move(task)).detach() : task();
  return socket;
}

class DirectSource final : public SourceConnection {
 public:
  DirectSource(SourceOptions options, std::string name, SourceSocket::Observer observer)
      : options_(std::move(options)), reporter_(options_, std::move(name), std::move(observer)) {
    if (alarm_.get() < 0) throw IoError("cannot open the source {}: out of file descriptors", endpoint());
    if (options_.bind) {
      listener_ = (ipc::is_endpoint(endpoint()) ? ipc::listen : tcp::listen)(endpoint(), "the source " + endpoint());
      options_.endpoint = listener_->endpoint;
    } else if (!tcp::may_be_connected_to(endpoint()) && !ipc::may_be_connected_to(endpoint())) {
      throw InputError("cannot connect to the source {}; expected {}", endpoint(),
                       ipc::is_endpoint(endpoint()) ? "a path of at most 107 bytes" : "tcp://HOST:PORT");
    }
  }

  [[nodiscard]] const std::string& endpoint() const override { return options_.endpoint; }

  std::optional<SourceMessage> receive() override {
    look();
    return std::exchange(message_, std::nullopt);
  }

  bool wait(std::optional<SourceSocket::Duration> timeout) override {
    const auto deadline = timeout ? Clock::now() + *timeout : Clock::time_point::max();
    // A socket shows nothing of messages that were read together with the last one.
    if (!caught_up_) look();
    while (!message_) {
      const bool woken = !sleep_until(deadline);
      look();
      if (woken || Clock::now() >= deadline) break;
    }
    return message_.has_value();
  }

  /// A connection's end shows only behind its last message.
  void look() override {
    if (message_) return;
    if (wants_peer() && Clock::now() >= next_admission_) listener_ ? accept() : connect();
    take_in_turn();
    caught_up_ = !message_;
  }

  void wake() override { eventfd_write(alarm_.get(), 1); }

  [[nodiscard]] std::uint64_t arrived_bytes() const override { return arrived_bytes_; }

 private:
  using Clock = std::chrono::steady_clock;

  static constexpr std::chrono::milliseconds retry_interval{100};
  static constexpr std::chrono::milliseconds glance_interval{2};
  /// Each may hold an unfinished message.
  static constexpr std::size_t most_senders = 256;

  [[nodiscard]] bool wants_peer() const { return listener_ || peers_.empty(); }

  /// False if woken.
  bool sleep_until(Clock::time_point time) {
    watched_.assign(1, {.fd = alarm_.get(), .events = POLLIN});
    for (SourcePeer& peer : peers_) watched_.push_back(peer.interest(time));
    const bool listening = listener_ && !out_of_descriptors_;
    if (listening) watched_.push_back({.fd = listener_->descriptor.get(), .events = POLLIN});
    if (!listening && wants_peer()) time = std::min(time, next_admission_);
    const auto span = std::clamp<Clock::duration>(time - Clock::now(), {}, std::chrono::hours(1));
    poll(watched_.data(), watched_.size(),
         static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(span).count()));
    if (listening && watched_.back().revents != 0) next_admission_ = {};
    eventfd_t rings = 0;
    return watched_.front().revents == 0 || eventfd_read(alarm_.get(), &rings) != 0;
  }

  void accept() {
    std::optional<tcp::Socket> socket = tcp::accept(*listener_);
    out_of_descriptors_ = !socket && (errno == EMFILE || errno == ENFILE);
    next_admission_ = Clock::now() + (out_of_descriptors_ ? retry_interval : glance_interval);
    if (!socket) return;
    if (peers_.size() >= most_senders) return reporter_.turned_away(most_senders);
    peers_.emplace_back(std::move(*socket), options_, reporter_);
  }

  void connect() {
    try {
      if (!dialled_.valid()) dialled_ = dial(endpoint());
      next_admission_ = Clock::now() + glance_interval;
      if (dialled_.wait_for(Clock::duration::zero()) != std::future_status::ready) return;
      peers_.emplace_back(dialled_.get(), options_, reporter_);
    } catch (const std::runtime_error& error) {
      reporter_.unreachable(error.what());
      next_admission_ = Clock::now() + retry_interval;
    }
  }

  /// A sender that has given a message goes to the back.
  void take_in_turn() {
    for (auto next = peers_.begin(); next != peers_.end() && !message_;) {
      const auto peer = next++;
      message_ = peer->take();
      arrived_bytes_ += peer->collect_read_bytes();
      if (message_) peers_.splice(peers_.end(), peers_, peer);
      if (!peer->ended()) continue;
      peers_.erase(peer);
      reporter_.set_connected(std::ranges::any_of(peers_, &SourcePeer::ready));
      if (!listener_) next_admission_ = Clock::now() + retry_interval;
    }
  }

  SourceOptions options_;
  SourceReporter reporter_;
  const tcp::Descriptor alarm_{eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
  std::optional<tcp::Socket> listener_;
  /// The listener would then wake us without end.
  bool out_of_descriptors_ = false;
  std::future<tcp::Socket> dialled_;
  /// When to connect, or to look for a new sender although the others keep us busy.
  Clock::time_point next_admission_;
  std::list<SourcePeer> peers_;
  std::vector<pollfd> watched_;

  std::optional<SourceMessage> message_;
  /// The last `look` found no whole message.
  bool caught_up_ = true;
  std::uint64_t arrived_bytes_ = 0;
};

}  // namespace

std::unique_ptr<SourceConnection> make_direct_source(const SourceOptions& options, const std::string& name,
                                                     const SourceSocket::Observer& observer) {
  return std::make_unique<DirectSource>(options, name, observer);
}

}  // namespace ringstream
