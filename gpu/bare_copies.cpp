#include "gpu/bare_copies.hpp"

#include "gpu/memory.hpp"
#include "gpu/runtime.hpp"

namespace ringstream {
namespace gpu {
namespace {

struct OneWayCopy {
  OneWayCopy(int ordinal, std::size_t size)
      : on_host(allocate_memory(ordinal, Memory::host, size)),
        on_card(allocate_memory(ordinal, Memory::device, size)) {}

  Buffer on_host;
  Buffer on_card;
  Stream stream;
};

}  // namespace
}  // namespace gpu

std::function<void()> make_bare_copies(int ordinal, std::size_t up, std::size_t back) {
  const gpu::DeviceScope making(ordinal);
  return [ordinal, there = std::make_shared<gpu::OneWayCopy>(ordinal, up),
          home = std::make_shared<gpu::OneWayCopy>(ordinal, back)] {
    const gpu::DeviceScope copying(ordinal);
    home->stream.copy(home->on_host.data(), home->on_card.data(), home->on_host.size());
    there->stream.copy(there->on_card.data(), there->on_host.data(), there->on_host.size());
    there->stream.finish();
    home->stream.finish();
  };
}

}  // namespace ringstream
