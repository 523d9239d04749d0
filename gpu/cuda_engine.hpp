#pragma once

#include <memory>
#include <optional>
#include <string>

#include "reduce/engine/engine.hpp"

namespace ringstream {

/// Why no GPU can be used (no driver, no card, built without CUDA), or nothing if one can.
std::optional<std::string> cuda_unavailable();

/// `threads` is for the host's share of the work; 0 means all cores. Throws `DeviceError`.
std::shared_ptr<Engine> make_cuda_engine(int ordinal, std::size_t threads);

}  // namespace ringstream
