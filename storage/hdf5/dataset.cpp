#include "storage/hdf5/dataset.hpp"

#include <hdf5.h>

#include <algorithm>
#include <array>

#include "storage/hdf5/input_file.hpp"
#include "storage/hdf5/missing_data.hpp"
#include "storage/hdf5/read.hpp"
#include "storage/hdf5/read_driver.hpp"
#include "storage/hdf5/types.hpp"

namespace ringstream::hdf5 {
namespace {

constexpr std::size_t max_chunk_cache_bytes = std::size_t{1} << 30U;
/// In a numbered series of source files, so many may be missing before the series counts as ended.
constexpr hsize_t max_missing_numbered_sources = 100;

}  // namespace

Dataset::Dataset(Id file, const std::string& path) {
  const Lock lock;
  name_ = fmt::format("{}::{}", file_name_of(file), path);
  try {
    const Handle access = own(H5Pcreate(H5P_DATASET_ACCESS), "cannot make an access list");
    H5Pset_virtual_printf_gap(access, max_missing_numbered_sources);
    handle_ = Handle(H5Dopen2(file, path.c_str(), access));
    if (!handle_.valid()) throw InputError("{}: {}", file_name_of(file), why_not_opened(file, path));
    inspect();
    if (!external_.folder().empty()) {
      check(H5Pset_efile_prefix(access, external_.folder().c_str()), "cannot look for its external files");
      handle_.close();
      handle_ = own(H5Dopen2(file, path.c_str(), access), "cannot open it again");
    }

    // A chunk that spans several frames is to be decoded once, so all chunks across a frame must stay cached.
    if (!chunks_span_frames()) return;
    std::size_t chunks = 1;
    for (std::size_t axis = chunk_.size() - 2; axis < chunk_.size(); ++axis) {
      chunks *= (shape_[axis] + chunk_[axis] - 1) / chunk_[axis];
    }
    const std::size_t kept = std::min({chunks, max_chunk_cache_bytes / chunk_bytes_, std::size_t{1} << 16U});
    H5Pset_chunk_cache(access, 16 * kept + 1, kept * chunk_bytes_, 1.0);
    handle_.close();
    handle_ = own(H5Dopen2(file, path.c_str(), access), "cannot open it again");
  } catch (const Failure& failure) {
    throw InputError("{}: {}", name_, failure.what());
  }
}

void Dataset::inspect() {
  const Handle stored = own(H5Dget_type(handle_), "cannot read its type");
  const auto type = number_type_of(stored);
  if (!type) throw InputError("{} does not hold numbers but {}", name_, describe_other_type(stored));
  element_bytes_ = H5Tget_size(stored);
  type_ = *type;
  plain_type_ = H5Tequal(stored, type_id(type_)) > 0;
  shape_ = dataset_shape(handle_);
  for (const std::size_t extent : shape_) {
    if (__builtin_mul_overflow(size_, extent, &size_)) throw Failure("{} is impossibly large", shape_text(shape_));
  }

  const Handle creation = own(H5Dget_create_plist(handle_), "cannot read its layout");
  if (ReadLimit::in_force() && H5Pget_external_count(creation) != 0) {
    throw InputError("{} keeps its values in raw files elsewhere; expected them in the file itself", name_);
  }
  virtual_ = H5Pget_layout(creation) == H5D_VIRTUAL;
  external_ = ExternalStorage(handle_, creation);
  if (H5Pget_layout(creation) != H5D_CHUNKED) return;
  std::array<hsize_t, H5S_MAX_RANK> chunk{};
  const int rank = check(H5Pget_chunk(creation, H5S_MAX_RANK, chunk.data()), "cannot read its chunk shape");
  chunk_.assign(chunk.begin(), chunk.begin() + rank);
  chunk_bytes_ = element_bytes_;
  for (const std::uint64_t extent : chunk_) chunk_bytes_ *= extent;
  if (chunk_bytes_ == 0 || chunk_.size() != shape_.size()) throw Failure("its chunk shape is invalid");
  filters_ = filters_of(creation);
}

bool Dataset::chunks_span_frames() const {
  return chunk_.size() > 2 && std::any_of(chunk_.begin(), chunk_.end() - 2, [](auto size) { return size > 1; });
}

Dataset::Box Dataset::first_box(Run elements) const {
  Box box{std::vector<std::uint64_t>(shape_.size()), std::vector<std::uint64_t>(shape_.size(), 1)};
  bool whole = true;
  for (std::size_t axis = shape_.size(); axis-- > 0;) {
    box.corner[axis] = elements.start % shape_[axis];
    elements.start /= shape_[axis];
    if (!whole) continue;
    box.sizes[axis] = std::min(shape_[axis] - box.corner[axis], elements.count / box.elements);
    box.elements *= box.sizes[axis];
    whole = box.sizes[axis] == shape_[axis];
  }
  return box;
}

ChunkExtent Dataset::written_chunk(std::span<const std::uint64_t> corner) const {
  try {
    if (auto extent = find_chunk(handle_, corner)) return *std::move(extent);
  } catch (const Failure& failure) {
    throw MissingData(MissingData::Reason::unreadable, fmt::format("{}: {}", name_, failure.what()));
  }
  throw MissingData(MissingData::Reason::unwritten, fmt::format("a chunk of {} was never written", name_));
}

std::optional<DirectChunk> Dataset::direct_chunk(Run elements) const {
  if (!plain_type_ || chunk_.empty()) return std::nullopt;
  const Box box = first_box(elements);
  if (box.elements != elements.count || box.sizes != chunk_ || elements.start % elements.count != 0)
    return std::nullopt;
  for (std::size_t axis = 0; axis < chunk_.size(); ++axis) {
    if (box.corner[axis] % chunk_[axis] != 0) return std::nullopt;
  }

  const Lock lock;
  DirectChunk chunk{written_chunk(box.corner)};
  for (std::size_t index = 0; index < filters_.size(); ++index) {
    if ((chunk.extent.filter_mask >> index & 1U) != 0) continue;
    if (chunk.codec != Codec::raw || chunk.deflated) return std::nullopt;
    chunk.deflated = filters_[index].id == H5Z_FILTER_DEFLATE;
    const auto codec = chunk.deflated ? Codec::raw : codec_of(filters_[index], size_of(type_));
    if (!codec) return std::nullopt;
    chunk.codec = *codec;
  }
  return chunk;
}

void Dataset::require_written(Run elements) const {
  const Lock lock;
  if (!external_.parts().empty()) {
    external_.require(elements.start * element_bytes_, elements.end() * element_bytes_);
    return;
  }
  if (chunk_.empty()) {
    if (H5Dget_storage_size(handle_) > 0) return;
    throw MissingData(MissingData::Reason::unwritten, fmt::format("{} was never written", name_));
  }
  while (elements.count > 0) {
    const Box box = first_box(elements);
    std::vector<std::uint64_t> first = box.corner;
    for (std::size_t axis = 0; axis < first.size(); ++axis) first[axis] -= first[axis] % chunk_[axis];
    std::vector<std::uint64_t> corner = first;
    for (bool more = true; more;) {
      static_cast<void>(written_chunk(corner));
      more = false;
      for (std::size_t axis = corner.size(); !more && axis-- > 0;) {
        corner[axis] += chunk_[axis];
        more = corner[axis] < box.corner[axis] + box.sizes[axis];
        if (!more) corner[axis] = first[axis];
      }
    }
    elements = {elements.start + box.elements, elements.count - box.elements};
  }
}

void Dataset::read(Run elements, std::byte* into) const {
  const Lock lock;
  const ExpectedChunkSize expected(filters_, chunk_bytes_);
  try {
    const Handle space = own(H5Dget_space(handle_), "cannot read its shape");
    while (elements.count > 0) {
      const Box box = first_box(elements);
      const std::vector<hsize_t> corner(box.corner.begin(), box.corner.end());
      const std::vector<hsize_t> sizes(box.sizes.begin(), box.sizes.end());
      if (!shape_.empty()) {
        check(H5Sselect_hyperslab(space, H5S_SELECT_SET, corner.data(), nullptr, sizes.data(), nullptr),
              "cannot select");
      }
      const Handle memory = make_space(std::vector<std::size_t>(sizes.begin(), sizes.end()));
      check(H5Dread(handle_, type_id(type_), memory, space, H5P_DEFAULT, into), "cannot be read");
      into += box.elements * size_of(type_);
      elements = {elements.start + box.elements, elements.count - box.elements};
    }
  } catch (const Failure& failure) {
    const auto absent = std::find_if(filters_.begin(), filters_.end(),
                                     [](const Filter& filter) { return H5Zfilter_avail(filter.id) <= 0; });
    throw MissingData(
        MissingData::Reason::unreadable,
        absent == filters_.end()
            ? fmt::format("{} {}", name_, failure.what())
            : fmt::format("{} needs the HDF5 filter {} ({}): set HDF5_PLUGIN_PATH to a folder that has it", name_,
                          absent->id, absent->name));
  }
}

}  // namespace ringstream::hdf5
