#pragma once

#include <functional>

#include "reduce/engine/engine.hpp"
#include "server/service_settings.hpp"

namespace ringstream {

/// One link's share of the memory from which the engine takes frames without a staging copy. It is all allocated now.
/// Parts that are small, or find it full, go to ordinary memory.
std::function<Buffer(std::size_t)> make_link_memory(Engine& engine, const ServiceSettings& settings);

}  // namespace ringstream
