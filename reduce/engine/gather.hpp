#pragma once

#include "core/thread_pool.hpp"
#include "reduce/engine/engine.hpp"

namespace ringstream {

/// Packs frames that lie in host memory into `output`, as their `gathered_type`.
void gather_on_host(const StridedFrames& frames, std::byte* output, ThreadPool& pool);

}  // namespace ringstream
