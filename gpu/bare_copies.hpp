#pragma once

#include <cstddef>
#include <functional>

namespace ringstream {

/// For measuring the bus. Each call of the result copies `up` bytes of pinned memory to the card, and `back` bytes the
/// other way at the same time, and waits for both. Throws `DeviceError`.
std::function<void()> make_bare_copies(int ordinal, std::size_t up, std::size_t back);

}  // namespace ringstream
