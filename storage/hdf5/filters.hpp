#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "protocol/chunk.hpp"
#include "storage/hdf5/library.hpp"

namespace ringstream::hdf5 {

/// One step of a dataset's filter pipeline.
struct Filter {
  int id = 0;
  std::string name;
  std::vector<unsigned> parameters;
};

std::vector<Filter> filters_of(Id creation_list);

/// The codec that undoes this filter for elements of that size, if we have one.
std::optional<Codec> codec_of(const Filter& filter, std::size_t element_bytes);

/// Lets HDF5 read bitshuffle (32008) and LZ4 (32004) chunks with our decoders, unless it has its own already.
void register_filters();

/// HDF5 neither tells a filter how large the chunk should be, nor checks what it returns. While this lives, ours
/// refuse any other size.
class ExpectedChunkSize {
 public:
  ExpectedChunkSize(std::span<const Filter> pipeline, std::size_t bytes);
  ~ExpectedChunkSize();
  ExpectedChunkSize(const ExpectedChunkSize&) = delete;
  ExpectedChunkSize& operator=(const ExpectedChunkSize&) = delete;
};

}  // namespace ringstream::hdf5
