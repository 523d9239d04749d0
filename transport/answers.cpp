#include "transport/answers.hpp"

#include <sys/socket.h>

#include <condition_variable>

#include "protocol/zmtp_wire.hpp"

namespace ringstream {

bool Answers::send(std::string& text) {
  const std::scoped_lock lock(mutex_);
  const bool sound = send_some(unasked_rest_) && (!unasked_rest_.empty() || send_some(text));
  caller_unfinished_ = !text.empty();
  return sound;
}

bool Answers::send_some(std::string& text) const {
  if (text.empty()) return true;
  const ssize_t count = ::send(socket_.get(), text.data(), text.size(), MSG_NOSIGNAL);
  if (count < 0) return errno == EAGAIN || errno == EINTR;
  text.erase(0, static_cast<std::size_t>(count));
  return true;
}

void Answers::answer_heartbeats_unasked() {
  if (!thread_.joinable()) thread_ = std::jthread([this](const std::stop_token& stop) { keep_answering(stop); });
}

void Answers::keep_answering(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "heartbeat");
  std::condition_variable_any never;
  std::unique_lock lock(mutex_);
  while (!never.wait_for(lock, stop, 4 * reading_interval, [&stop] { return stop.stop_requested(); })) {
    if (reading_.exchange(false) || caller_unfinished_) continue;
    if (unasked_rest_.empty()) unasked_rest_ = zmtp::command_frame("PONG", "");
    send_some(unasked_rest_);
  }
}

}  // namespace ringstream
