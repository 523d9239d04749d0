#include "reduce/geometry/large_arrays.hpp"

#include <sys/mman.h>

#include <algorithm>

namespace ringstream {

void map_pages(void* memory, std::size_t bytes, ThreadPool& pool) {
  constexpr std::size_t huge_page = std::size_t{2} << 20U;
  if (std::align(huge_page, huge_page, memory, bytes) == nullptr) return;
  // Both calls are hints: where one fails, the pages are mapped when first written.
  madvise(memory, bytes / huge_page * huge_page, MADV_HUGEPAGE);
#ifdef MADV_POPULATE_WRITE
  pool.for_each(bytes / huge_page, [&](std::size_t page) {
    madvise(static_cast<std::byte*>(memory) + page * huge_page, huge_page, MADV_POPULATE_WRITE);
  });
#else
  static_cast<void>(pool);
#endif
}

void for_each_band(std::size_t rows, ThreadPool& pool, const std::function<void(std::size_t, std::size_t)>& body) {
  constexpr std::size_t band_rows = 16;
  pool.for_each((rows + band_rows - 1) / band_rows,
                [&](std::size_t band) { body(band * band_rows, std::min(rows, (band + 1) * band_rows)); });
}

}  // namespace ringstream
