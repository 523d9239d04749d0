#include "sources/eiger/sharing_guard.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

namespace ringstream {
namespace {

TEST(SharingGuard, StrideThatOutrunsTheDiskIsWaitedOutAndKeptWhole) {
  const auto folder = std::filesystem::path(::testing::TempDir()) / fmt::format("ringstream-taken-{}", getpid());
  constexpr std::size_t frame_bytes = std::size_t{64} << 10U;
  EigerSettings settings;
  settings.rescue_folders = {folder};
  settings.rescue_buffer_bytes = 200 * frame_bytes;
  SourceMessage message;
  message.storage = Buffer::allocate(frame_bytes);
  std::fill_n(message.storage.data(), frame_bytes, std::byte{});
  message.parts = {message.storage.bytes()};
  prometheus::Registry metrics;
  {
    SharingGuard guard(settings, metrics, [] { return std::nullopt; });
    const auto now = SharingGuard::Clock::now();
    guard.note(0, StartMessage{}, message, now);
    for (std::uint64_t frame = 0; frame < 2000; frame += 2) guard.note(0, ImageMessage{.frame = frame}, message, now);
    EXPECT_FALSE(guard.must_leave());
    guard.shut_down();
  }
  EXPECT_GT(std::filesystem::directory_iterator(folder)->file_size(), 1001 * frame_bytes);
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace ringstream
