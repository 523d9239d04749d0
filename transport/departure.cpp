#include "transport/departure.hpp"

#include <algorithm>
#include <utility>

namespace ringstream {
namespace {

bool await_gap(SourceSocket& socket, const std::function<void(SourceMessage)>& take,
               const std::function<bool()>& hurry) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::seconds patience{5};
  constexpr std::chrono::milliseconds usable_gap{8};
  // No round number, which the time between two frames may be.
  constexpr std::chrono::milliseconds pause{137};
  // Even without a gap, less is lost once the sender's queue is empty.
  constexpr std::chrono::milliseconds catching_up{500};
  auto give_up = Clock::now() + patience;
  auto last_arrival = Clock::now();
  Clock::duration last_gap{};
  while (true) {
    const std::uint64_t bytes = socket.arrived_bytes();
    std::optional<SourceMessage> message = socket.wait(pause) ? socket.receive() : std::nullopt;
    const auto now = Clock::now();
    if (hurry()) give_up = std::min(give_up, now);
    const bool out_of_time = now >= give_up;
    if (!message) {
      if (now >= last_arrival + pause && socket.arrived_bytes() == bytes) return true;
      if (out_of_time) return false;
      continue;
    }
    const Clock::duration gap = now - std::exchange(last_arrival, now);
    const Clock::duration rhythm = std::min(gap, std::exchange(last_gap, gap));
    take(std::move(*message));
    // In a steady stream the next message is furthest away just after one has come.
    if (rhythm >= usable_gap && Clock::now() < now + rhythm / 4 && !socket.wait(Clock::duration::zero())) return true;
    if (out_of_time && (now >= give_up + catching_up || !socket.wait(Clock::duration::zero()))) return false;
  }
}

}  // namespace

bool leave_in_a_gap(SourceSocket& socket, const std::function<void(SourceMessage)>& take,
                    const std::function<bool()>& hurry) {
  const bool in_a_gap = await_gap(socket, take, hurry);
  for (SourceMessage& message : socket.leave()) take(std::move(message));
  return in_a_gap;
}

}  // namespace ringstream
