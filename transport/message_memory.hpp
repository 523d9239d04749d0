#pragma once

#include "core/buffer.hpp"

namespace ringstream {

/// Makes the process keep freed memory. Each message is allocated anew, and faulting in fresh pages for it costs more
/// than receiving it. This affects the whole process, so a `Service` does not do it itself.
void keep_freed_memory();

/// A part of 32 MiB or more cannot reuse what is kept. Once several of those wait, that goes back to the system, or a
/// buffer that they fill after smaller ones did would take its size twice.
Buffer allocate_message_part(std::size_t bytes);

}  // namespace ringstream
