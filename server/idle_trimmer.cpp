#include "server/idle_trimmer.hpp"

#include <malloc.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <new>
#include <system_error>
#include <utility>

#include "transport/message_memory.hpp"

namespace ringstream {
namespace {

/// `malloc_trim` leaves the free end of each thread's arena, which glibc only gives back when a large block is freed
/// there. New threads take the arenas in turn, so these reach all that the handlers of requests and plans have used.
void trim_ends_of_arenas() {
#ifdef __GLIBC__
  constexpr int most_shared_arenas = 64;
  mallopt(M_TOP_PAD, 0);
  mallopt(M_TRIM_THRESHOLD, 0);
  try {
    for (int turn = 0; turn < most_shared_arenas; ++turn) {
      std::thread([] { ::operator delete(::operator new(std::size_t{128} << 10U, std::nothrow)); }).join();
    }
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): without a thread, the memory is only kept.
  }
  keep_freed_memory();
#endif
}

}  // namespace

IdleTrimmer::IdleTrimmer(std::function<std::uint64_t()> frames)
    : thread_([frames = std::move(frames)](const std::stop_token& stop) {
        // Series that follow each other more closely keep their memory, which is slow to fault in again.
        constexpr std::chrono::seconds shortest_pause{5};
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any timer;
        std::uint64_t before = 0;
        std::uint64_t trimmed_at = 0;
        while (!timer.wait_for(lock, stop, shortest_pause, [&] { return stop.stop_requested(); })) {
          const std::uint64_t now = frames();
          if (std::exchange(before, now) != now) continue;
          if (std::exchange(trimmed_at, now) != now) trim_ends_of_arenas();
#ifdef __GLIBC__
          malloc_trim(0);
#endif
        }
      }) {
}

}  // namespace ringstream
