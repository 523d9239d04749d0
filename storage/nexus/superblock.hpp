#pragma once

#include <array>
#include <cstddef>

namespace ringstream::nexus {

/// The first bytes of an HDF5 file: a superblock of version 3 with 8-byte addresses.
using Superblock = std::array<std::byte, 48>;

/// Clears the flags that say "open for writing". HDF5 refuses a file that has them, so after a crash it would need
/// `h5clear`. Throws `IoError` if this is another kind of superblock.
void mark_closed(Superblock& superblock);

}  // namespace ringstream::nexus
