#include "core/control_groups.hpp"

#include <algorithm>
#include <fstream>

#include "core/thread_pool.hpp"

namespace ringstream {

std::vector<std::filesystem::path> control_group_folders(const std::filesystem::path& root,
                                                         const std::string& controller) {
  std::vector<std::filesystem::path> folders;
  // A container sees its own group at the top of the mount, and no folder of the name that /proc gives.
  const auto add_upwards = [&](const std::filesystem::path& mount, std::filesystem::path group) {
    for (group = group.relative_path();; group = group.parent_path()) {
      folders.push_back(mount / group);
      if (group.empty()) return;
    }
  };
  std::ifstream groups(root / "proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string group;
  while (std::getline(groups, number, ':') && std::getline(groups, controllers, ':') && std::getline(groups, group)) {
    if (controllers.empty()) add_upwards(root / "sys/fs/cgroup", group);
    if (("," + controllers + ",").find("," + controller + ",") != std::string::npos) {
      add_upwards(root / "sys/fs/cgroup" / controller, group);
    }
  }
  return folders;
}

std::optional<double> control_group_cores(const std::filesystem::path& root) {
  std::optional<double> least;
  for (const std::filesystem::path& folder : control_group_folders(root, "cpu")) {
    double quota = 0;
    double period = 0;
    // Without a quota, the first reads "max" and the second -1.
    if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
      std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
      std::ifstream(folder / "cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0) least = std::min(quota / period, least.value_or(quota / period));
  }
  return least;
}

bool has_cores_to_spare() {
  constexpr std::size_t needed = 4;
  const std::optional<double> quota = control_group_cores("/");
  return available_cores() > needed && (!quota || *quota > needed);
}

}  // namespace ringstream
