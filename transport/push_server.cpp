#include "transport/push_server.hpp"

#include <sys/eventfd.h>

#include <algorithm>
#include <atomic>
#include <list>
#include <thread>

#include "core/errors.hpp"
#include "core/log.hpp"
#include "core/thread_name.hpp"
#include "transport/link_pump.hpp"
#include "transport/memory_lender.hpp"

namespace ringstream {

class PushServer::Loop {
 public:
  using Clock = std::chrono::steady_clock;

  Loop(Options options, Supply& supply)
      : options_(std::move(options)),
        supply_(supply),
        listener_(tcp::listen(options_.endpoint, fmt::format("{} for the {}", options_.endpoint, options_.consumer))) {
    if (!wake_event_.valid()) throw IoError("cannot serve the {}: there are too many open files", options_.consumer);
    thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
  }

  [[nodiscard]] const std::string& endpoint() const { return listener_.endpoint; }
  [[nodiscard]] std::size_t consumers() const { return consumer_count_; }
  [[nodiscard]] Clock::time_point last_turn() const { return last_turn_; }

  void wake() {
    if (options_.links > 1) return line_.wake();
    if (wants_waking_.exchange(false)) eventfd_write(wake_event_.get(), 1);
  }

  void close() { thread_ = {}; }

 private:
  struct Connection : SenderConnection {
    using SenderConnection::SenderConnection;
    /// Only where there may be several links.
    std::optional<LinkPump> pump;
  };

  using Connections = std::list<Connection>;

  struct Unanswered : IoError {
    using IoError::IoError;
  };

  void run(const std::stop_token& stop) {
    name_this_thread(options_.consumer.substr(0, 15));
    const std::stop_callback wake_on_stop(stop, [this] { eventfd_write(wake_event_.get(), 1); });
    supply_.on_lendable([this] { wake(); });
    while (!stop.stop_requested()) {
      note_turn();
      wants_waking_ = true;
      wait_and_read(write_all() ? 0 : idle_milliseconds());
      if (Clock::now() >= next_inspection_) drop_unresponsive();
    }
    supply_.on_lendable({});
    finish();
  }

  /// Nothing signals an acknowledgement, so it is looked for.
  [[nodiscard]] int idle_milliseconds() const {
    const auto awaits = [](const Connection& consumer) { return !consumer.pump && consumer.awaits_acknowledgement(); };
    return std::ranges::any_of(consumers_, awaits) ? 5 : 500;
  }

  void note_turn() {
    auto oldest = Clock::now();
    for (const Connection& consumer : consumers_) {
      if (consumer.pump) oldest = std::min(oldest, consumer.pump->last_turn());
    }
    last_turn_ = oldest;
  }

  /// Returns whether there may be more to write at once.
  bool write_all() {
    bool again = false;
    for_each_of(greeting_, [](SenderConnection& peer) { peer.write(false); });
    std::size_t place = 0;
    for_each_of(consumers_, [&](Connection& consumer) {
      const bool served = place++ < options_.links;
      if (consumer.pump) return;
      if (served && options_.links > 1) {
        consumer.pump.emplace(consumer, line_, fmt::format("{:.11}-{}", options_.consumer, place - 1),
                              [this] { eventfd_write(wake_event_.get(), 1); });
        return;
      }
      again |= consumer.write(served);
      consumer.settle();
    });
    // A connection that has ended may have given messages back.
    line_.wake();
    return again;
  }

  void wait_and_read(int milliseconds) {
    watched_.assign({{.fd = wake_event_.get(), .events = POLLIN},
                     {.fd = accepting_ ? listener_.descriptor.get() : -1, .events = POLLIN}});
    for (const Connections* group : {&consumers_, &greeting_}) {
      for (const Connection& connection : *group) {
        watched_.push_back(connection.pump ? pollfd{.fd = -1} : connection.interest());
      }
    }
    if (poll(watched_.data(), watched_.size(), milliseconds) <= 0) return;

    if (eventfd_t wakes = 0; watched_[0].revents != 0) eventfd_read(wake_event_.get(), &wakes);
    std::size_t index = 2;
    for (Connections* group : {&consumers_, &greeting_}) {
      for_each_of(*group, [&](SenderConnection& connection) {
        if ((watched_[index++].revents & ~POLLOUT) != 0) connection.read();
      });
    }
    admit_greeted();
    if (watched_[1].revents != 0) accept();
  }

  void accept() {
    constexpr std::size_t most_connections = 128;
    std::optional<tcp::Socket> socket = tcp::accept(listener_);
    // Out of descriptors, the listener would wake us without end.
    if (!socket) accepting_ = errno != EMFILE && errno != ENFILE;
    if (!socket) return;
    if (greeting_.size() + consumers_.size() >= most_connections) {
      refusal_log_.write(log::Level::warning, fmt::format("turned away {}: {} has {} connections", socket->endpoint,
                                                          endpoint(), most_connections));
      return;
    }
    if (options_.drop_silent) tcp::keep_alive(*socket);
    tcp::keep_little_unsent_if_local(*socket);
    drop_unresponsive();
    // A consumer's links connect together. On a further one, the opening could overtake its own original.
    const bool further_link = std::ranges::any_of(
        consumers_, [](const SenderConnection& consumer) { return consumer.age() < std::chrono::seconds(5); });
    greeting_.emplace_back(std::move(*socket), zmtp::Sender::push, supply_, further_link ? nullptr : supply_.opening(),
                           options_.properties, options_.lender == nullptr ? nullptr : options_.lender->open_account());
  }

  void admit_greeted() {
    for (auto peer = greeting_.begin(); peer != greeting_.end();) {
      const auto greeted = peer++;
      if (!greeted->ready()) continue;
      consumers_.splice(consumers_.end(), greeting_, greeted);
      if (consumers_.size() == 1) supply_.consumer_came();
      consumer_count_ = consumers_.size();
      const std::string text = fmt::format("a {} has connected from {}", options_.consumer, greeted->socket().endpoint);
      if (consumers_.size() <= options_.links) {
        state_log_.write(log::Level::info, text);
      } else {
        state_log_.write(log::Level::warning, text + ", and gets nothing until an earlier one has gone");
      }
    }
  }

  void drop_unresponsive() {
    next_inspection_ = Clock::now() + std::chrono::milliseconds(500);
    accepting_ = true;
    for_each_of(greeting_, [](const SenderConnection& peer) {
      // A service that reads our handshake has hung up by then, but one with libzmq has not.
      if (peer.turned_away() && peer.age() > std::chrono::seconds(1)) {
        throw InputError("it is `ringstream serve`, which keeps no frames; connect it to the copy");
      }
    });
    greeting_.remove_if([](const SenderConnection& peer) { return peer.age() > std::chrono::seconds(30); });
    for_each_of(consumers_, [this](const SenderConnection& consumer) {
      const bool replaceable = options_.drop_silent || consumers_.size() > options_.links;
      if (!replaceable || !tcp::unanswered(consumer.socket())) return;
      tcp::abandon(consumer.socket());
      throw Unanswered("its machine does not answer");
    });
  }

  /// Closing at once would answer a heartbeat with a reset, upon which a consumer drops what it has not yet read.
  void finish() {
    greeting_.clear();
    accepting_ = false;
    closing_ = true;
    for (Connection& consumer : consumers_) consumer.pump.reset();
    for (Connection& consumer : consumers_) consumer.finish();
    const auto give_up = Clock::now() + std::chrono::seconds(1);
    while (!consumers_.empty() && Clock::now() < give_up) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      for_each_of(consumers_, [](SenderConnection& consumer) { consumer.read(); });
    }
    for (const SenderConnection& consumer : consumers_) {
      log::warning("the {} at {} has yet to read the last of what its machine has acknowledged", options_.consumer,
                   consumer.socket().endpoint);
    }
    consumers_.clear();
    consumer_count_ = 0;
  }

  /// Closes each connection for which `step` throws, or whose pump has failed.
  template <typename Step>
  void for_each_of(Connections& group, Step step) {
    for (auto connection = group.begin(); connection != group.end();) {
      try {
        step(*connection);
        if (connection->pump) connection->pump->check();
        ++connection;
      } catch (const Error& error) {
        connection->pump.reset();
        log_end(*connection, error);
        const bool only_link =
            &group == &consumers_ && connection == group.begin() && (options_.links == 1 || group.size() == 1);
        connection = group.erase(connection);
        // A machine that falls silent has not left on purpose, so its successor carries on its work.
        if (only_link && !closing_ && dynamic_cast<const Unanswered*>(&error) == nullptr) change_consumer();
        consumer_count_ = consumers_.size();
        // Another connection may now have its turn, or messages that were given back.
        eventfd_write(wake_event_.get(), 1);
      }
    }
  }

  void change_consumer() {
    supply_.consumer_left();
    if (!consumers_.empty()) supply_.consumer_came();
  }

  void log_end(const SenderConnection& connection, const Error& error) {
    const std::string& peer = connection.socket().endpoint;
    if (dynamic_cast<const InputError*>(&error) != nullptr) {
      refusal_log_.write(log::Level::warning, fmt::format("turned away {} at {}: {}", peer, endpoint(), error.what()));
    } else if (connection.ready() && !closing_) {
      state_log_.write(log::Level::warning,
                       fmt::format("lost the {} at {}: {}", options_.consumer, peer, error.what()));
    }
  }

  const Options options_;
  Supply& supply_;
  const tcp::Socket listener_;
  const Descriptor wake_event_{eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
  std::atomic<bool> wants_waking_ = false;
  std::atomic<std::size_t> consumer_count_ = 0;
  std::atomic<Clock::time_point> last_turn_ = Clock::now();
  log::Throttle state_log_;
  log::Throttle refusal_log_;

  LinkPump::Line line_;
  /// Still in the handshake.
  Connections greeting_;
  /// The first `links` are served.
  Connections consumers_;
  std::vector<pollfd> watched_;
  Clock::time_point next_inspection_;
  bool accepting_ = true;
  bool closing_ = false;
  std::jthread thread_;
};

PushServer::PushServer(Options options, Supply& supply) : loop_(std::make_unique<Loop>(std::move(options), supply)) {}

PushServer::~PushServer() = default;

const std::string& PushServer::endpoint() const { return loop_->endpoint(); }

std::size_t PushServer::consumers() const { return loop_->consumers(); }

std::chrono::steady_clock::time_point PushServer::last_turn() const { return loop_->last_turn(); }

void PushServer::wake() { loop_->wake(); }

void PushServer::close() { loop_->close(); }

}  // namespace ringstream
