// Makes the mistake that its argument names, so that scripts/sanitize can see that such a report would reach it.

#include <atomic>
#include <limits>
#include <memory>
#include <string_view>
#include <thread>

int main(int count, char** arguments) {
  const std::string_view mistake = count == 2 ? arguments[1] : "";
  const auto numbers = std::make_unique<int[]>(2);
  if (mistake == "heap-buffer-overflow") return numbers[count];
  if (mistake == "signed integer overflow") return std::numeric_limits<int>::max() + count;
  if (mistake == "data race") {
    // A relaxed flag puts the two writes in turn without ordering them.
    std::atomic<bool> written = false;
    const std::jthread other([&] {
      numbers[0] = 1;
      written.store(true, std::memory_order_relaxed);
    });
    while (!written.load(std::memory_order_relaxed)) std::this_thread::yield();
    numbers[0] = 2;
  }
  return 0;
}
