#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>

namespace ringstream {

/// The most bytes that this process may have: the least of the machine's memory, the limits of its control groups,
/// as a container or Slurm sets them, and `ulimit -v`.
std::size_t memory_limit();

/// How much of that it does not hold yet.
std::size_t memory_left();

/// The least limit of this process's control group and those above it, read from the /proc and /sys below `root`.
std::optional<std::size_t> control_group_memory_limit(const std::filesystem::path& root);

}  // namespace ringstream
