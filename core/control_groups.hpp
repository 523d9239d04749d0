#pragma once

// What a container or Slurm allows this process, read from the /proc and /sys below `root`.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace ringstream {

/// Of this process's control group and those above it, in both versions' layouts. Some may not exist.
std::vector<std::filesystem::path> control_group_folders(const std::filesystem::path& root,
                                                         const std::string& controller);

/// The least of their quotas of processor time, in cores.
std::optional<double> control_group_cores(const std::filesystem::path& root);

/// Whether a thread may spin without taking time that others need.
bool has_cores_to_spare();

}  // namespace ringstream
