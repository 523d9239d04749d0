#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "storage/hdf5/external_storage.hpp"
#include "storage/hdf5/filters.hpp"
#include "storage/hdf5/read_driver.hpp"
#include "storage/hdf5/selection.hpp"

namespace ringstream::hdf5 {

/// A chunk that needs no help from HDF5.
struct DirectChunk {
  ChunkExtent extent;
  Codec codec = Codec::raw;
  /// zlib's stream of the raw elements. `codec` then is `raw`.
  bool deflated = false;
};

/// An open dataset of numbers in a file from `open_input_file`. Its calls take the lock.
class Dataset {
 public:
  /// Throws `InputError`.
  Dataset(Id file, const std::string& path);

  /// "FILE::DATASET"
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] Id id() const { return handle_; }
  [[nodiscard]] const std::vector<std::size_t>& shape() const { return shape_; }
  [[nodiscard]] std::uint64_t size() const { return size_; }
  [[nodiscard]] DataType type() const { return type_; }
  [[nodiscard]] bool is_virtual() const { return virtual_; }
  [[nodiscard]] const ExternalStorage& external() const { return external_; }

  /// Whether one chunk holds parts of several frames. The chunks of the last frame read are kept decoded.
  [[nodiscard]] bool chunks_span_frames() const;

  // These are for a dataset that is not virtual, and throw `MissingData`.

  /// The chunk that holds exactly these elements, if there is one and we can decode it ourselves.
  [[nodiscard]] std::optional<DirectChunk> direct_chunk(Run elements) const;
  void require_written(Run elements) const;
  /// As `type()`. What was never written reads as the fill value.
  void read(Run elements, std::byte* into) const;

 private:
  struct Box {
    std::vector<std::uint64_t> corner;
    std::vector<std::uint64_t> sizes;
    std::uint64_t elements = 1;
  };

  /// The largest box that starts the run.
  [[nodiscard]] Box first_box(Run elements) const;
  [[nodiscard]] ChunkExtent written_chunk(std::span<const std::uint64_t> corner) const;
  void inspect();

  std::string name_;
  Handle handle_;
  std::vector<std::size_t> shape_;
  std::uint64_t size_ = 1;
  DataType type_ = DataType::uint8;
  /// Whether the stored bytes are those of `type_`.
  bool plain_type_ = false;
  bool virtual_ = false;
  std::size_t element_bytes_ = 0;
  ExternalStorage external_;
  /// Empty if it is not chunked.
  std::vector<std::uint64_t> chunk_;
  std::size_t chunk_bytes_ = 0;
  std::vector<Filter> filters_;
};

}  // namespace ringstream::hdf5
