#pragma once

#include "core/thread_pool.hpp"
#include "reduce/cpu/buffer_pool.hpp"
#include "reduce/cpu/pixels.hpp"

namespace ringstream::cpu {

/// What an engine's workers share.
struct Resources {
  ThreadPool threads;
  BufferPool buffers;

  explicit Resources(std::size_t thread_count) : threads(thread_count) {}
};

/// Cuts a frame into stripes of consecutive tiles: enough for one frame to keep every thread busy.
class Stripes {
 public:
  Stripes(std::size_t pixels, std::size_t threads)
      : tiles_(divide_up(pixels, tile_pixels)), count_(std::min(tiles_, threads == 1 ? 1 : 4 * threads)) {}

  [[nodiscard]] std::size_t count() const { return count_; }
  [[nodiscard]] std::size_t first_tile(std::size_t stripe) const { return stripe * tiles_ / count_; }
  [[nodiscard]] std::size_t end_tile(std::size_t stripe) const { return first_tile(stripe + 1); }

 private:
  std::size_t tiles_;
  std::size_t count_;
};

}  // namespace ringstream::cpu
