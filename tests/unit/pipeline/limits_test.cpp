#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>
#include <fstream>

#include "core/memory_limit.hpp"
#include "core/stop_scope.hpp"
#include "core/thread_pool.hpp"

namespace ringstream {
namespace {

std::optional<std::size_t> limit_among(std::initializer_list<std::pair<const char*, const char*>> files) {
  const auto root = std::filesystem::path(::testing::TempDir()) / fmt::format("ringstream-groups-{}", getpid());
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  const auto limit = control_group_memory_limit(root);
  std::filesystem::remove_all(root);
  return limit;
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
