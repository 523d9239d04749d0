#include "core/log.hpp"

#include <poll.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <string>

namespace ringstream::log {
namespace {

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("ringstream", std::make_shared<spdlog::sinks::stderr_color_sink_mt>());
    made.set_pattern("%Y-%m-%d %H:%M:%S.%e %^%l%$: %v");
    return made;
  }();
  return instance;
}

spdlog::level::level_enum spdlog_level(Level level) {
  constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  return levels.at(static_cast<std::size_t>(level));
}

std::string printable(std::string_view text) {
  constexpr std::size_t longest_line = 2000;
  std::string line;
  for (const char character : text.substr(0, longest_line)) {
    const auto code = static_cast<unsigned char>(character);
    line += code < 0x20 || code == 0x7f ? fmt::format("\\x{:02x}", code) : std::string(1, character);
  }
  return text.size() > longest_line ? line + "..." : line;
}

std::atomic<bool> waits_for_reader = true;

void write_unless_blocked(spdlog::level::level_enum level, std::string line) {
  static std::mutex mutex;
  static std::uint64_t left_out = 0;
  const std::scoped_lock lock(mutex);
  // A reader that is merely slow gets a moment.
  const int milliseconds = left_out == 0 ? 250 : 0;
  if (pollfd output{.fd = STDERR_FILENO, .events = POLLOUT}; poll(&output, 1, milliseconds) <= 0) {
    ++left_out;
    return;
  }
  if (left_out > 0) line += fmt::format(" ({} earlier lines were left out: the log was blocked)", left_out);
  left_out = 0;
  logger().log(level, line);
}

}  // namespace

void never_wait_for_reader() {
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  waits_for_reader = false;
}

void set_level(Level level) { logger().set_level(spdlog_level(level)); }

void write(Level level, std::string_view text) {
  if (!logger().should_log(spdlog_level(level))) return;
  if (waits_for_reader) return logger().log(spdlog_level(level), printable(text));
  write_unless_blocked(spdlog_level(level), printable(text));
}

void Throttle::write(Level level, std::string_view text) {
  const std::scoped_lock lock(mutex_);
  const auto earned = (std::chrono::steady_clock::now() - refilled_) / interval;
  refilled_ += earned * interval;
  allowance_ = std::min<std::int64_t>(burst, allowance_ + earned);
  if (allowance_ == 0) {
    ++suppressed_;
    return;
  }
  --allowance_;
  if (suppressed_ == 0) {
    log::write(level, text);
  } else {
    log::write(level, fmt::format("{} ({} more like it were not logged)", text, std::exchange(suppressed_, 0)));
  }
}

}  // namespace ringstream::log
