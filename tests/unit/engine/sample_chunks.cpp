#include <algorithm>
#include <stdexcept>
#include <utility>

#include "tests/unit/engine/samples.hpp"

namespace ringstream::testing {
namespace {

void put_big_endian(ByteVector& chunk, std::size_t place, std::size_t size, std::uint64_t value) {
  chunk.resize(std::max(chunk.size(), place + size));
  for (std::size_t index = 0; index < size; ++index) {
    chunk[place + index] = static_cast<std::byte>(value >> (8 * (size - 1 - index)));
  }
}

void put_lz4_length(ByteVector& block, std::size_t length) {
  if (length < 15) return;
  block.insert(block.end(), (length - 15) / 255, std::byte{255});
  block.push_back(static_cast<std::byte>((length - 15) % 255));
}

/// A `match` of 0 ends the block.
void put_sequence(ByteVector& block, std::size_t literals, std::size_t offset, std::size_t match, Random& random) {
  // The card takes short cuts where a match copies zeros, and tries literals as tokens and lengths.
  const std::uint64_t kept_bits = random.chance(0.4) ? 0 : 255;
  const std::uint64_t set_bits = random.chance(0.05) ? 255 : 0;
  const std::size_t stated = match == 0 ? 0 : match - 4;
  block.push_back(static_cast<std::byte>(16 * std::min<std::size_t>(literals, 15) + std::min<std::size_t>(stated, 15)));
  put_lz4_length(block, literals);
  for (std::size_t index = 0; index < literals; ++index)
    block.push_back(static_cast<std::byte>((random.next() & kept_bits) | set_bits));
  if (match == 0) return;
  block.push_back(static_cast<std::byte>(offset % 256));
  block.push_back(static_cast<std::byte>(offset / 256));
  put_lz4_length(block, stated);
}

ByteVector contrived_block(std::size_t size, Random& random) {
  // Blocks range from two thousand sequences to a few. 15 and 270 are where a length takes another byte.
  constexpr std::array<std::size_t, 7> bounds{1, 3, 17, 40, 272, 3000, 12000};
  const std::size_t kinds = 1 + random.below(bounds.size() - (size > default_block_bytes ? 0 : 1));
  const auto length = [&] {
    const std::size_t bound = bounds[random.below(kinds)];
    return random.chance(0.3) ? bound - 1 - random.below(std::min<std::size_t>(bound, 3)) : random.below(bound);
  };
  ByteVector block;
  std::size_t done = 0;
  while (true) {
    const std::size_t literals = std::max<std::size_t>(length(), done == 0 ? 1 : 0);
    // The format ends a block with five literals, and starts no match in the last twelve bytes.
    if (done + literals + 12 > size) break;
    done += literals;
    const std::size_t match = std::min(4 + length(), size - 5 - done);
    const std::size_t reach = std::min(done, std::array<std::size_t, 4>{4, 40, 600, 65535}[random.below(4)]);
    put_sequence(block, literals, random.chance(0.1) ? reach : 1 + random.below(reach), match, random);
    done += match;
  }
  put_sequence(block, size - done, 0, 0, random);
  return block;
}

struct Lz4Sequence {
  std::size_t literals = 0;
  std::size_t offset = 0;
  /// 0 in the last.
  std::size_t match = 0;
  /// Where these lie in the block.
  std::size_t token_place = 0;
  std::size_t offset_place = 0;
};

/// Of a valid LZ4 block.
std::vector<Lz4Sequence> sequences_in(Bytes block) {
  std::vector<Lz4Sequence> sequences;
  std::size_t place = 0;
  const auto next = [&] { return std::to_integer<std::size_t>(block[place++]); };
  const auto length = [&](std::size_t nibble) {
    for (std::size_t more = nibble == 15 ? 255 : 0; more == 255; nibble += more) more = next();
    return nibble;
  };
  while (true) {
    Lz4Sequence& sequence = sequences.emplace_back(Lz4Sequence{.token_place = place});
    const std::size_t token = next();
    sequence.literals = length(token / 16);
    sequence.offset_place = place += sequence.literals;
    if (place == block.size()) return sequences;
    sequence.offset = next();
    sequence.offset += 256 * next();
    sequence.match = 4 + length(token % 16);
  }
}

/// Ends the block with a match that starts 9 to 16 bytes before its end, and 0 to 7 literals.
void crowd_the_end(std::vector<Lz4Sequence>& sequences, std::size_t size, Random& random) {
  const std::size_t start = size - 9 - random.below(8);
  const std::size_t last_literals = std::min(random.below(8), size - start - 4);
  std::size_t done = 0;
  std::size_t kept = 0;
  for (; done + sequences[kept].literals + sequences[kept].match <= start; ++kept) {
    done += sequences[kept].literals + sequences[kept].match;
  }
  sequences.resize(kept);
  sequences.push_back({start - done, 1 + random.below(40), size - start - last_literals});
  sequences.push_back({last_literals});
}

void change_sequences(std::vector<Lz4Sequence>& sequences, std::size_t size, Random& random) {
  if (sequences.size() == 1 || random.chance(0.25)) return crowd_the_end(sequences, size, random);
  // A warp takes 32 sequences at a time.
  const std::size_t matches = sequences.size() - 1;
  const std::array<std::size_t, 5> places{0, matches - 1, 31, 32, random.below(matches)};
  const std::size_t chosen = std::min(places[random.below(places.size())], matches - 1);
  Lz4Sequence& sequence = sequences[chosen];
  std::size_t reach = sequence.literals;
  for (const Lz4Sequence& earlier : std::span(sequences).first(chosen)) reach += earlier.literals + earlier.match;
  const std::size_t spare = random.below(sequence.match - 3);
  const std::array<std::size_t, 4> excesses{1, 255, 65536, 1 + random.below(size)};
  const std::size_t excess = excesses[random.below(excesses.size())];
  switch (random.below(12)) {  // clang-format off
    case 0: sequence.offset = 0; break;
    case 1: sequence.offset = reach; break;
    case 2: sequence.offset = reach + 1; break;
    case 3: sequence.offset = 1 + random.below(33); break;
    case 4: sequence.offset = random.below(65536); break;
    case 5: sequence.match -= spare; sequence.literals += spare; break;
    case 6: sequence.match += std::exchange(sequence.literals, 0); break;
    case 7: sequence.match += excess; break;
    case 8: sequence.literals += excess % size; break;
    case 9: sequence.match -= spare; break;
    case 10: std::swap(sequence, sequences[random.below(matches)]); break;
    default: sequences[matches - 1].match += sequences.back().literals; sequences.pop_back();
  }  // clang-format on
}

}  // namespace

ByteVector contrived_chunk(const FrameFormat& format, Random& random, std::size_t block_bytes) {
  if (format.codec == Codec::lz4_block) return contrived_block(format.frame_bytes(), random);
  ByteVector chunk;
  put_big_endian(chunk, 0, 8, format.frame_bytes());
  put_big_endian(chunk, 8, 4, block_bytes);
  const std::size_t unit = format.codec == Codec::lz4_hdf5 ? 1 : 8 * size_of(format.type);
  std::size_t left = format.frame_bytes();
  while (left >= unit) {
    const std::size_t size = std::min(block_bytes, left / unit * unit);
    const ByteVector block = contrived_block(size, random);
    put_big_endian(chunk, chunk.size(), 4, block.size());
    chunk.insert(chunk.end(), block.begin(), block.end());
    left -= size;
  }
  chunk.resize(chunk.size() + left, std::byte{1});
  return chunk;
}

ByteVector with_changed_sequences(const FrameFormat& format, const ByteVector& chunk, Random& random) {
  std::vector<ChunkBlock> blocks;
  if (find_blocks(format, chunk, blocks) != ChunkFault::none) throw std::logic_error("the chunk is damaged already");
  std::erase_if(blocks, [](const ChunkBlock& block) { return block.coding == BlockCoding::stored; });
  const ChunkBlock& block = blocks[random.below(blocks.size())];
  std::vector<Lz4Sequence> sequences = sequences_in(block.data);
  change_sequences(sequences, block.size, random);

  ByteVector changed(chunk.data(), block.data.data());
  const std::size_t start = changed.size();
  for (const Lz4Sequence& each : sequences) put_sequence(changed, each.literals, each.offset, each.match, random);
  if (format.codec != Codec::lz4_block) put_big_endian(changed, start - 4, 4, changed.size() - start);
  changed.insert(changed.end(), block.data.data() + block.data.size(), chunk.data() + chunk.size());
  return changed;
}

std::vector<ByteVector> damaged_copies(const FrameFormat& format, const ByteVector& chunk, std::size_t random_changes,
                                       Random& random) {
  std::vector<ByteVector> copies;
  const auto resized = [&](std::size_t size) { copies.emplace_back(chunk).resize(size); };
  const auto changed = [&](std::size_t place, std::size_t size, std::uint64_t value) {
    put_big_endian(copies.emplace_back(chunk), place, size, value);
  };
  for (const std::size_t size : {0, 1, 11, 12, 15, 16}) resized(size);
  for (const std::size_t size : {chunk.size() / 2, chunk.size() - 1, chunk.size() + 1, chunk.size() + 4}) resized(size);
  if (format.codec == Codec::raw) return copies;

  std::vector<ChunkBlock> blocks;
  if (find_blocks(format, chunk, blocks) != ChunkFault::none) throw std::logic_error("the chunk is damaged already");
  std::erase_if(blocks, [](const ChunkBlock& block) { return block.coding == BlockCoding::stored; });
  const auto start_of = [&](const ChunkBlock& block) {
    return static_cast<std::size_t>(block.data.data() - chunk.data());
  };
  if (format.codec != Codec::lz4_block) {
    for (const std::uint64_t total : {0UL, format.frame_bytes() + 8, format.frame_bytes() + (1UL << 32U), ~0UL})
      changed(0, 8, total);
    for (const std::uint32_t size : {0U, 1U, 32U, 4096U, 8191U, 16384U, 1U << 31U, 0xffffffe0U}) changed(8, 4, size);
    for (const ChunkBlock& block : {blocks.front(), blocks.back()}) {
      const std::size_t length = block.data.size();
      const std::size_t start = start_of(block);
      for (const std::size_t stated : {0UL, length - 1, length + 1, 0x7fffffffUL, 0xfffffffcUL})
        changed(start - 4, 4, stated);
      // Sound framing around a block that is empty, cut short, or far too long.
      for (const std::size_t kept : {0UL, length - 1, length + 1, length + 20000}) {
        ByteVector& copy = copies.emplace_back(chunk.data(), chunk.data() + start + std::min(kept, length));
        copy.resize(start + kept, std::byte{255});
        copy.insert(copy.end(), chunk.data() + start + length, chunk.data() + chunk.size());
        put_big_endian(copy, start - 4, 4, kept);
      }
    }
  }

  for (std::size_t change = 0; change < random_changes; ++change) {
    const ChunkBlock& block = blocks[random.below(blocks.size())];
    const std::size_t start = start_of(block);
    const std::size_t anywhere = random.below(block.data.size());
    changed(start + anywhere, 1, random.next());
    const auto stretch = std::span(copies.emplace_back(chunk)).subspan(start + anywhere, block.data.size() - anywhere);
    std::fill(stretch.begin(), stretch.end(), change % 2 == 0 ? std::byte{255} : std::byte{0});
    if (block.coding == BlockCoding::shuffled_zstd) continue;
    auto sequences = sequences_in(block.data);
    sequences.pop_back();
    if (sequences.empty()) continue;
    const std::array choices{sequences.front(), sequences.back(), sequences[random.below(sequences.size())]};
    const Lz4Sequence sequence = choices[change % 3];
    changed(start + sequence.token_place, 1, random.next());
    changed(start + sequence.offset_place, 2,
            std::array<std::uint64_t, 4>{0, 0xffff, 0x0100, random.next() & 0xff1fU}[change % 4]);
  }
  return copies;
}

}  // namespace ringstream::testing
