#include "sources/values/panda_link.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <condition_variable>
#include <set>

#include "core/errors.hpp"
#include "core/log.hpp"
#include "core/thread_name.hpp"
#include "settings/values.hpp"
#include "transport/tcp.hpp"

namespace ringstream::panda {
namespace {

std::string data_port_endpoint(const std::string& address) {
  const std::string host = address.substr(scheme.size());
  const bool has_port = host.find(':') != std::string::npos && !host.ends_with(']');
  std::string endpoint = fmt::format("tcp://{}{}", host, has_port ? "" : ":8889");
  if (!is_endpoint(endpoint, false) || !tcp::may_be_connected_to(endpoint))
    throw InputError("values_source is '{}'; expected panda://HOST or panda://HOST:PORT", address);
  return endpoint;
}

struct DataPortReader {
  using Clock = std::chrono::steady_clock;

  static constexpr std::size_t most_named_causes = 64;

  std::string address;
  std::string endpoint;
  bool raw = false;
  prometheus::Gauge& connected;
  prometheus::Counter& faults;
  std::function<void(const Event&)> receive;
  /// Why the box cannot be reached, which is logged once.
  std::string last_failure;

  void operator()(const std::stop_token& stop) {
    name_this_thread("values");
    std::mutex mutex;
    std::condition_variable_any never;
    log::Throttle throttle;
    std::set<std::string> causes;
    while (!stop.stop_requested()) {
      try {
        read_connection(stop);
      } catch (const std::exception& error) {
        if (connected.Value() > 0) faults.Increment();
        const std::string text = fmt::format("no captures from {}: {}; trying again", address, error.what());
        const bool is_news = std::exchange(last_failure, error.what()) != error.what();
        // A connection that breaks again and again must not hide a new cause.
        if (causes.size() < most_named_causes && causes.insert(last_failure).second) {
          log::write(log::Level::warning, text);
        } else if (is_news) {
          throttle.write(log::Level::warning, text);
        }
      }
      if (connected.Value() > 0) receive(Disconnected{});
      connected.Set(0);
      std::unique_lock lock(mutex);
      never.wait_for(lock, stop, std::chrono::milliseconds(200), [] { return false; });
    }
  }

  /// False if it is to stop.
  bool wait_for(const tcp::Socket& socket, short events, const std::stop_token& stop, Clock::time_point greeted_by) {
    while (!stop.stop_requested()) {
      pollfd watched{.fd = socket.descriptor.get(), .events = events, .revents = 0};
      if (poll(&watched, 1, 100) > 0) return true;
      if (connected.Value() == 0 && Clock::now() > greeted_by) throw IoError("it does not answer");
    }
    return false;
  }

  void read_connection(const std::stop_token& stop) {
    const tcp::Socket socket = tcp::begin_connecting(endpoint);
    tcp::keep_alive(socket, tcp::KeepAlive(std::chrono::seconds(10)));
    const auto greeted_by = Clock::now() + std::chrono::seconds(5);
    if (!wait_for(socket, POLLOUT, stop, greeted_by)) return;
    const std::string_view request = Stream::request(raw);
    if (send(socket.descriptor.get(), request.data(), request.size(), MSG_NOSIGNAL) < 0)
      throw IoError("{}", system_error_text(errno));

    Stream stream;
    std::vector<char> bytes(std::size_t{1} << 16U);
    while (wait_for(socket, POLLIN, stop, greeted_by)) {
      const ssize_t count = recv(socket.descriptor.get(), bytes.data(), bytes.size(), 0);
      if (count == 0) throw IoError("it has closed the connection");
      if (count < 0 && (errno == EAGAIN || errno == EINTR)) continue;
      if (count < 0) throw IoError("{}", system_error_text(errno));
      stream.read({bytes.data(), static_cast<std::size_t>(count)}, [this](const Event& event) { pass_on(event); });
    }
  }

  void pass_on(const Event& event) {
    const auto* const end = std::get_if<End>(&event);
    // The box goes on capturing, but sends the rest only to a new connection.
    if (end != nullptr && end->reason == "Data overrun") throw IoError("it reports a data overrun");
    receive(event);
    if (std::holds_alternative<Ready>(event)) {
      connected.Set(1);
      last_failure.clear();
      log::debug("reading the captures of {}", address);
    } else if (end != nullptr && !end->is_regular()) {
      faults.Increment();
      log::error("{} has stopped capturing: {}", address, end->reason);
    }
  }
};

}  // namespace

Link::Link(const std::string& address, bool raw, prometheus::Registry& registry,
           std::function<void(const Event&)> receive)
    : thread_(DataPortReader{
          .address = address,
          .endpoint = data_port_endpoint(address),
          .raw = raw,
          .connected = add_gauge(registry, "panda_connected", "1 while the PandABox's data port is read."),
          .faults = add_counter(registry, "panda_faults_total",
                                "Connections to the PandABox that broke, and captures that it ended for an error."),
          .receive = std::move(receive)}) {}

}  // namespace ringstream::panda
