#include "relay/spill_file.hpp"

#include <gtest/gtest.h>
#include <sys/stat.h>

#include <deque>
#include <filesystem>

#include "core/errors.hpp"
#include "protocol/text.hpp"

namespace ringstream {
namespace {

std::uint64_t bytes_allocated_to_spill_files() {
  std::uint64_t bytes = 0;
  for (const auto& descriptor : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code closed;
    struct stat status{};
    if (std::filesystem::read_symlink(descriptor, closed).string().find("-spill-") != std::string::npos &&
        stat(descriptor.path().c_str(), &status) == 0) {
      bytes += static_cast<std::uint64_t>(status.st_blocks) * S_BLKSIZE;
    }
  }
  return bytes;
}

TEST(SpillFile, GivesBackTheRoomOfMessagesSmallerThanABlock) {
  SpillFile file(testing::TempDir(), 10'000'000, 0, std::chrono::minutes(1));
  std::deque<SpillFile::Place> places;
  for (int number = 0; number < 600; ++number) {
    const Buffer text = Buffer::copy_of(bytes_of(fmt::format("{:2500}", number)));
    places.push_back(file.write(std::make_shared<WireMessage>(WireMessage{{text.bytes()}, text}), {}));
    if (places.size() <= 10) continue;
    ASSERT_EQ(as_text(file.read(places.front(), {})->parts.front()), fmt::format("{:2500}", number - 10));
    try {
      file.release({&places.front(), 1}, {});
    } catch (const IoError& error) {
      GTEST_SKIP() << "the file system has no holes: " << error.what();
    }
    places.pop_front();
  }
  EXPECT_LT(file.used_bytes(), 26'000U);
  EXPECT_GE(bytes_allocated_to_spill_files(), 1U);
  EXPECT_LT(bytes_allocated_to_spill_files(), 300'000U);
}

}  // namespace
}  // namespace ringstream
