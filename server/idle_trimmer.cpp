#include "server/idle_trimmer.hpp"

#include <malloc.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <utility>

namespace ringstream {

IdleTrimmer::IdleTrimmer(std::function<std::uint64_t()> frames)
    : thread_([frames = std::move(frames)](const std::stop_token& stop) {
        // Series that follow each other more closely keep their memory, which is slow to fault in again.
        constexpr std::chrono::seconds shortest_pause{5};
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any timer;
        std::uint64_t before = 0;
        while (!timer.wait_for(lock, stop, shortest_pause, [&] { return stop.stop_requested(); })) {
          const std::uint64_t now = frames();
          if (std::exchange(before, now) != now) continue;
#ifdef __GLIBC__
          malloc_trim(0);
#endif
        }
      }) {
}

}  // namespace ringstream
