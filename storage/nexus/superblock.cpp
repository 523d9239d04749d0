#include "storage/nexus/superblock.hpp"

#include <bit>
#include <cstdint>
#include <cstring>

#include "core/errors.hpp"

namespace ringstream::nexus {
namespace {

constexpr std::size_t superblock_version_at = 8;
constexpr std::size_t superblock_address_size_at = 9;
constexpr std::size_t superblock_flags_at = 11;
constexpr std::size_t superblock_checksum_at = 44;

/// The checksum that the HDF5 format prescribes: Jenkins's lookup3 hash of the bytes before it.
std::uint32_t superblock_checksum(const Superblock& superblock) {
  std::array<std::uint32_t, 12> words{};
  std::memcpy(words.data(), superblock.data(), superblock_checksum_at);
  std::array<std::uint32_t, 3> state{};
  state.fill(0xdeadbeefU + superblock_checksum_at);

  for (std::size_t first = 0; first < words.size(); first += 3) {
    for (std::size_t i = 0; i < 3; ++i) state[i] += words[first + i];
    if (first + 3 == words.size()) break;
    for (std::size_t i = 0; const int turn : {4, 6, 8, 16, 19, 4}) {
      std::uint32_t& before = state[(i + 2) % 3];
      state[i % 3] = (state[i % 3] - before) ^ std::rotl(before, turn);
      before += state[(i + 1) % 3];
      ++i;
    }
  }
  for (std::size_t i = 2; const int turn : {14, 11, 25, 16, 4, 14, 24}) {
    const std::uint32_t before = state[(i + 2) % 3];
    state[i % 3] = (state[i % 3] ^ before) - std::rotl(before, turn);
    ++i;
  }
  return state[2];
}

}  // namespace

void mark_closed(Superblock& superblock) {
  std::uint32_t checksum = 0;
  std::memcpy(&checksum, &superblock[superblock_checksum_at], sizeof checksum);
  if (superblock[superblock_version_at] != std::byte{3} || superblock[superblock_address_size_at] != std::byte{8} ||
      checksum != superblock_checksum(superblock)) {
    throw IoError("HDF5 wrote an unknown superblock; expected version 3 with 8-byte addresses");
  }
  superblock[superblock_flags_at] = std::byte{0};
  checksum = superblock_checksum(superblock);
  std::memcpy(&superblock[superblock_checksum_at], &checksum, sizeof checksum);
}

}  // namespace ringstream::nexus
