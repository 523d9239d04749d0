#include "core/memory_limit.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "core/control_groups.hpp"

namespace ringstream {
namespace {

std::size_t bytes_of_pages(std::size_t pages) { return pages * static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

std::size_t resident_limit() {
  const std::size_t machine = bytes_of_pages(static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)));
  return std::min(machine, control_group_memory_limit("/").value_or(machine));
}

std::size_t address_space_limit() {
  rlimit limit{};
  return getrlimit(RLIMIT_AS, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

}  // namespace

std::optional<std::size_t> control_group_memory_limit(const std::filesystem::path& root) {
  std::optional<std::size_t> least;
  for (const std::filesystem::path& folder : control_group_folders(root, "memory")) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      // "max" reads as no number.
      if (std::size_t bytes = 0; std::ifstream(folder / name) >> bytes) least = std::min(bytes, least.value_or(bytes));
    }
  }
  return least;
}

std::size_t memory_limit() { return std::min(resident_limit(), address_space_limit()); }

std::size_t memory_left() {
  std::size_t mapped = 0;
  std::size_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  const auto left = [](std::size_t limit, std::size_t pages) { return limit - std::min(limit, bytes_of_pages(pages)); };
  return std::min(left(resident_limit(), resident), left(address_space_limit(), mapped));
}

}  // namespace ringstream
