#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>
#include <fstream>

#include "core/control_groups.hpp"
#include "core/memory_limit.hpp"
#include "core/stop_scope.hpp"
#include "core/thread_pool.hpp"

namespace ringstream {
namespace {

using GroupFiles = std::initializer_list<std::pair<const char*, const char*>>;

template <typename Limit>
Limit read_among(Limit (*read)(const std::filesystem::path&), GroupFiles files) {
  const auto root = std::filesystem::path(::testing::TempDir()) / fmt::format("ringstream-groups-{}", getpid());
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  const auto limit = read(root);
  std::filesystem::remove_all(root);
  return limit;
}

std::optional<std::size_t> limit_among(GroupFiles files) { return read_among(control_group_memory_limit, files); }

TEST(ProcessorQuota, IsTheLeastOfTheGroupsInEitherVersion) {
  EXPECT_EQ(read_among(control_group_cores, {{"proc/self/cgroup", "0::/pod/app\n"},
                                             {"sys/fs/cgroup/pod/app/cpu.max", "max 100000\n"},
                                             {"sys/fs/cgroup/pod/cpu.max", "250000 100000\n"},
                                             {"sys/fs/cgroup/cpu.max", "800000 100000\n"}}),
            2.5);
  for (const auto& [quota, cores] : {std::pair("300000", std::optional(3.0)), {"-1", std::nullopt}}) {
    EXPECT_EQ(read_among(control_group_cores, {{"proc/self/cgroup", "5:cpu,cpuacct:/docker/a\n"},
                                               {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota},
                                               {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}),
              cores);
  }
}

TEST(MemoryLimit, IsTheLeastOfAJobsGroupAndThoseAboveIt) {
  EXPECT_EQ(limit_among({{"proc/self/cgroup", "0::/slurm/job_7/step_0\n"},
                         {"sys/fs/cgroup/slurm/job_7/step_0/memory.max", "max\n"},
                         {"sys/fs/cgroup/slurm/job_7/memory.max", "4000\n"},
                         {"sys/fs/cgroup/slurm/job_8/memory.max", "10\n"},
                         {"sys/fs/cgroup/slurm/memory.max", "9000\n"}}),
            4000);
}

TEST(MemoryLimit, IsFoundInAContainerOfEitherVersion) {
  EXPECT_EQ(limit_among({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/memory.max", "500\n"}}), 500);
  EXPECT_EQ(limit_among({{"proc/self/cgroup", "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n"},
                         {"sys/fs/cgroup/memory/memory.limit_in_bytes", "700\n"}}),
            700);
  EXPECT_EQ(limit_among({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/memory.max", "max\n"}}), std::nullopt);
}

TEST(StopScope, EndsLoopsWithinLoopsOnEveryThreadAndOnlyWhileItLives) {
  ThreadPool pool(3);
  std::stop_source source;
  const std::stop_token stop = source.get_token();
  std::atomic<int> done = 0;
  const auto work = [&] {
    pool.for_each(3, [&](std::size_t /*outer*/) {
      pool.for_each(100, [&](std::size_t /*inner*/) {
        source.request_stop();
        ++done;
      });
    });
  };
  {
    const StopScope scope(&stop);
    EXPECT_THROW(work(), Interrupted);
  }
  EXPECT_LE(done.exchange(0), 3);
  work();
  EXPECT_EQ(done, 300);
}

}  // namespace
}  // namespace ringstream
