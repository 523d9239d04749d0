#include "server/source/link.hpp"

#include <zmq.hpp>

#include <array>
#include <thread>

#include "core/errors.hpp"
#include "pipeline/thread_name.hpp"

namespace ringstream {
namespace {

/// ZeroMQ allocates what a part's head claims. This holds the masks and flatfields of four channels of a 16M.
constexpr std::int64_t longest_source_part = std::int64_t{1} << 30U;

}  // namespace

class Link::Receiver {
 public:
  Receiver(const std::string& endpoint, std::size_t index, Intake& intake, Metrics& metrics)
      : endpoint_(endpoint), index_(index), intake_(intake), metrics_(metrics) {
    // The pipeline's buffer is counted in bytes. This one is counted in messages, so it is kept short.
    constexpr int queued_messages = 32;
    socket_.set(zmq::sockopt::rcvhwm, queued_messages);
    socket_.set(zmq::sockopt::maxmsgsize, longest_source_part);
    socket_.set(zmq::sockopt::linger, 0);
    socket_.set(zmq::sockopt::ipv6, endpoint.find('[') != std::string::npos);
    // A detector that loses power closes nothing. This notices within half a minute.
    socket_.set(zmq::sockopt::tcp_keepalive, 1);
    socket_.set(zmq::sockopt::tcp_keepalive_idle, 10);
    socket_.set(zmq::sockopt::tcp_keepalive_intvl, 5);
    socket_.set(zmq::sockopt::tcp_keepalive_cnt, 3);

    zmq_socket_monitor(socket_.handle(), "inproc://events",
                       ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_DISCONNECTED | ZMQ_EVENT_CONNECT_RETRIED);
    events_.connect("inproc://events");
    wake_receiver_.bind("inproc://wake");
    wake_sender_.set(zmq::sockopt::linger, 0);
    wake_sender_.connect("inproc://wake");
    try {
      socket_.connect(endpoint);
    } catch (const zmq::error_t& error) {
      throw InputError("cannot connect to the source {}: {}; expected tcp://HOST:PORT", endpoint, error.what());
    }
    thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
  }

  ~Receiver() { request_stop(); }

  void request_stop() {
    if (thread_.request_stop()) zmq_send(wake_sender_.handle(), "", 0, ZMQ_DONTWAIT);
  }

 private:
  using Clock = Intake::Clock;

  /// A lost connection that ZeroMQ has not yet tried to make again.
  struct HangUp {
    Clock::time_point time;
    bool after_handshake = false;
  };

  static constexpr Clock::duration retry_wait = std::chrono::milliseconds(200);

  void run(const std::stop_token& stop) {
    name_this_thread(fmt::format("link-{}", index_));
    while (!stop.stop_requested()) {
      guarded([&] {
        // Bounded, so that a flood cannot hide the connection's state.
        constexpr int burst = 256;
        for (int taken = 0; taken < burst && !stop.stop_requested() && receive_one();) ++taken;
        wait_for_input(timeout_);
      });
    }
    intake_.stop_pausing();
    guarded([this] {
      constexpr std::chrono::milliseconds grace{250};
      constexpr std::chrono::milliseconds silence{20};
      std::ignore = zmq_recv(wake_receiver_.handle(), nullptr, 0, 0);
      const auto give_up = Clock::now() + grace;
      while (Clock::now() < give_up && (receive_one() || wait_for_input(silence))) continue;
    });
    set_connected(false);
    zmq_socket_monitor(socket_.handle(), nullptr, 0);
  }

  template <typename Step>
  void guarded(Step step) {
    try {
      step();
    } catch (const std::exception& error) {
      error_log_.write(log::Level::error, fmt::format("receiving from {} failed: {}", endpoint_, error.what()));
    }
  }

  /// False if nothing came, and also if a signal came: ZeroMQ's calls are not restarted.
  static bool take_message(zmq::socket_t& socket, std::vector<zmq::message_t>& parts) {
    do {
      zmq::message_t part;
      while (zmq_msg_recv(part.handle(), socket.handle(), ZMQ_DONTWAIT) < 0) {
        if (parts.empty() || zmq_errno() != EINTR) return false;
      }
      constexpr std::size_t usual_parts = 5;
      parts.reserve(usual_parts);
      parts.push_back(std::move(part));
    } while (parts.back().more());
    return true;
  }

  bool receive_one() {
    std::vector<zmq::message_t> parts;
    if (!take_message(socket_, parts)) return false;
    const auto message = std::make_shared<std::vector<zmq::message_t>>(std::move(parts));
    views_.clear();
    for (const zmq::message_t& part : *message) views_.emplace_back(part.data<std::byte>(), part.size());
    timeout_ = intake_.receive(index_, views_, Buffer(message, {}));
    return true;
  }

  /// Returns whether a message is there.
  bool wait_for_input(Intake::Timeout timeout) {
    std::array<zmq_pollitem_t, 3> items{{{socket_.handle(), 0, ZMQ_POLLIN, 0},
                                         {events_.handle(), 0, ZMQ_POLLIN, 0},
                                         {wake_receiver_.handle(), 0, ZMQ_POLLIN, 0}}};
    if (hang_up_) timeout = std::min(timeout.value_or(retry_wait), retry_wait);
    const long milliseconds = timeout ? std::chrono::ceil<std::chrono::milliseconds>(*timeout).count() : -1;
    zmq_poll(items.data(), static_cast<int>(items.size()), milliseconds);
    if (items[1].revents != 0) read_events();
    if (items[0].revents != 0) return true;
    if (hang_up_ && Clock::now() >= hang_up_->time + retry_wait) connect_anew();
    timeout_ = intake_.advance();
    return false;
  }

  /// ZeroMQ reconnects at once, except after a breach of its protocol or of the size limit: then it never does.
  void connect_anew() {
    if (std::exchange(hang_up_, std::nullopt)->after_handshake) {
      metrics_.message_ignored(name_of(BadMessage::Reason::too_large));
      error_log_.write(log::Level::error,
                       fmt::format("{} sent a message part of over {} bytes, or broke ZeroMQ's protocol", endpoint_,
                                   longest_source_part));
    }
    zmq_disconnect(socket_.handle(), endpoint_.c_str());
    socket_.connect(endpoint_);
  }

  void read_events() {
    for (std::vector<zmq::message_t> parts; take_message(events_, parts); parts.clear()) {
      std::uint16_t event = 0;
      std::memcpy(&event, parts.front().data(), sizeof event);
      hang_up_ = event == ZMQ_EVENT_DISCONNECTED ? std::optional(HangUp{Clock::now(), connected_}) : std::nullopt;
      if (event == ZMQ_EVENT_CONNECT_RETRIED) continue;
      const bool up = event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED;
      if (up) {
        state_log_.write(log::Level::info, fmt::format("link {} is connected to {}", index_, endpoint_));
      } else if (connected_) {
        state_log_.write(log::Level::warning, fmt::format("link {} lost {}; reconnecting", index_, endpoint_));
      } else {
        error_log_.write(log::Level::warning, fmt::format("{} hung up; expected a ZeroMQ PUSH socket", endpoint_));
      }
      set_connected(up);
    }
  }

  void set_connected(bool up) {
    if (std::exchange(connected_, up) != up) metrics_.link_changed(up);
  }

  const std::string endpoint_;
  const std::size_t index_;
  Intake& intake_;
  Metrics& metrics_;
  log::Throttle state_log_;
  log::Throttle error_log_;

  zmq::context_t context_{1};
  zmq::socket_t events_{context_, zmq::socket_type::pair};
  zmq::socket_t socket_{context_, zmq::socket_type::pull};
  zmq::socket_t wake_receiver_{context_, zmq::socket_type::pair};
  zmq::socket_t wake_sender_{context_, zmq::socket_type::pair};
  std::vector<Bytes> views_;
  Intake::Timeout timeout_;
  bool connected_ = false;
  std::optional<HangUp> hang_up_;
  std::jthread thread_;
};

Link::Link(const std::string& endpoint, std::size_t index, Intake& intake, Metrics& metrics)
    : receiver_(std::make_unique<Receiver>(endpoint, index, intake, metrics)) {}

Link::~Link() = default;

void Link::request_stop() { receiver_->request_stop(); }

}  // namespace ringstream
