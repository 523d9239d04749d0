#pragma once

#include <fmt/core.h>

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string_view>
#include <utility>

namespace ringstream::log {

enum class Level : std::uint8_t { debug, info, warning, error };

/// Lines below this level are left out. The default is `info`.
void set_level(Level level);

/// Writes one line to standard error. Control characters are escaped, since the text may come from the stream.
void write(Level level, std::string_view text);

template <typename... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::debug, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::info, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void warning(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::warning, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void error(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::error, fmt::format(format, std::forward<Args>(args)...));
}

/// From this call on, lines are counted and left out while standard error takes none. For a process that must not stop
/// because its terminal is paused or the reader of its pipe hangs.
void never_wait_for_reader();

/// For what can happen to every frame: lets a few lines through, then one now and then. Thread-safe.
class Throttle {
 public:
  void write(Level level, std::string_view text);

 private:
  static constexpr int burst = 5;
  static constexpr std::chrono::seconds interval{5};

  std::mutex mutex_;
  std::chrono::steady_clock::time_point refilled_ = std::chrono::steady_clock::now();
  std::int64_t allowance_ = burst;
  std::uint64_t suppressed_ = 0;
};

}  // namespace ringstream::log
