#include "server/source/link_memory.hpp"

#include "core/arena.hpp"
#include "core/errors.hpp"
#include "core/log.hpp"
#include "transport/message_memory.hpp"

namespace ringstream {

std::function<Buffer(std::size_t)> make_link_memory(Engine& engine, const ServiceSettings& settings) {
  // Several batches' worth. Pinning more would only delay the start.
  constexpr std::size_t most_for_all_links = std::size_t{128} << 20U;
  constexpr std::size_t small_part = std::size_t{32} << 10U;
  Buffer block;
  try {
    block = engine.allocate_input(std::min(most_for_all_links, settings.buffer_bytes / 4) / settings.links);
  } catch (const DeviceError& error) {
    log::warning("frames will be copied once more on their way to the GPU: {}", error.what());
  }
  return [arena = std::make_shared<Arena>(std::move(block))](std::size_t size) {
    std::optional<Buffer> near = size > small_part ? arena->allocate(size) : std::nullopt;
    return near ? std::move(*near) : allocate_message_part(size);
  };
}

}  // namespace ringstream
