#include "transport/message_memory.hpp"

#include <malloc.h>

#include <atomic>

namespace ringstream {
namespace {

/// The greatest threshold that glibc takes. From there on, each allocation is mapped by itself.
constexpr int mapped_part_bytes = 32 << 20;

class MappedPart {
 public:
  explicit MappedPart(std::size_t bytes) : memory(Buffer::allocate(bytes)) {
    // A header has two, its mask and its flat field, and should not cost its series the kept memory.
    constexpr int most_without_backlog = 2;
    if (++alive_ <= most_without_backlog) return;
#ifdef __GLIBC__
    malloc_trim(0);
#endif
  }
  ~MappedPart() { --alive_; }
  MappedPart(const MappedPart&) = delete;
  MappedPart& operator=(const MappedPart&) = delete;

  const Buffer memory;

 private:
  static inline std::atomic<int> alive_ = 0;
};

}  // namespace

void keep_freed_memory() {
#ifdef __GLIBC__
  mallopt(M_MMAP_THRESHOLD, mapped_part_bytes);
  // As large as a thread's heap, which keeps such heaps mapped.
  mallopt(M_TOP_PAD, 64 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
#endif
}

Buffer allocate_message_part(std::size_t bytes) {
  if (bytes < mapped_part_bytes) return Buffer::allocate(bytes);
  const auto part = std::make_shared<MappedPart>(bytes);
  return {part, part->memory.bytes()};
}

}  // namespace ringstream
