#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "storage/hdf5/library.hpp"

// Before 1.14, HDF5 finds a chunk's address only by walking the whole index, although it reads one in constant time.
// So files are read through a driver of ours, which can note where a read would go instead of making it.
namespace ringstream::hdf5 {

class OpenFile;

/// A chunk's place on disk. Keeps its file open.
struct ChunkExtent {
  std::shared_ptr<const OpenFile> file;
  std::uint64_t offset = 0;
  std::size_t size = 0;
  /// Bit i is set if filter i was skipped.
  std::uint32_t filter_mask = 0;

  /// Needs no lock. Throws `MissingData`.
  void read(std::span<std::byte> into) const;
};

/// A file access list that selects the driver. It takes no file locks, so a reader never holds up a writer.
Handle read_driver_access();

/// The chunk that starts at `corner`, or nothing if it was never written. Throws `Failure`.
std::optional<ChunkExtent> find_chunk(Id dataset, std::span<const std::uint64_t> corner);

}  // namespace ringstream::hdf5
