#include <fmt/chrono.h>

#include <atomic>
#include <random>

#include "pipeline/pipeline.hpp"

namespace ringstream {

std::string new_run_name() {
  // Counting from a random start keeps names apart both within a process and between processes.
  static std::atomic<std::uint32_t> serial = std::random_device()();
  const std::time_t now = std::chrono::system_clock::to_time_t(std::chrono::system_clock::now());
  return fmt::format("{:%Y%m%dT%H%M%SZ}-{:08x}", fmt::gmtime(now), serial++);
}

std::string utc_now() {
  const auto now = std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
  const auto second = std::chrono::floor<std::chrono::seconds>(now);
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}.{:03}Z", fmt::gmtime(std::chrono::system_clock::to_time_t(second)),
                     (now - second).count());
}

}  // namespace ringstream
