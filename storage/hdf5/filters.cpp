#include "storage/hdf5/filters.hpp"

#include <hdf5.h>

#include <algorithm>
#include <array>
#include <memory>

#include "protocol/bitshuffle.hpp"

namespace ringstream::hdf5 {
namespace {

constexpr int bitshuffle_filter = 32008;
constexpr int lz4_filter = 32004;
constexpr std::size_t max_unannounced_chunk = std::size_t{1} << 30U;

/// 0 if unknown.
thread_local std::size_t expected_chunk_bytes = 0;

struct BitshuffleParameters {
  explicit BitshuffleParameters(std::span<const unsigned> values)
      : element_bytes(values.size() > 2 ? values[2] : 0),
        block_elements(values.size() > 3 ? values[3] : 0),
        compression(values.size() > 4 ? values[4] : 0) {}

  [[nodiscard]] std::optional<Codec> codec() const {
    if (compression == 2) return Codec::bitshuffle_lz4;
    if (compression == 3) return Codec::bitshuffle_zstd;
    return std::nullopt;
  }

  std::size_t element_bytes;
  std::size_t block_elements;
  unsigned compression;
};

/// What HDF5 hands a filter, and takes back.
struct FilterBuffer {
  [[nodiscard]] Bytes input() const { return {static_cast<const std::byte*>(*data), size}; }

  /// Replaces the input with `bytes` that `decode` fills.
  template <typename Decode>
  [[nodiscard]] std::size_t replace(std::size_t bytes, Decode decode) const {
    if (expected_chunk_bytes != 0 ? bytes != expected_chunk_bytes : bytes > max_unannounced_chunk) {
      throw Error("{}", describe(ChunkFault::wrong_size));
    }
    std::unique_ptr<void, decltype(&H5free_memory)> output(H5allocate_memory(bytes, false), H5free_memory);
    if (!output) throw Error("no memory for a chunk of {} bytes", bytes);
    decode(std::span(static_cast<std::byte*>(output.get()), bytes));
    H5free_memory(std::exchange(*data, output.release()));
    return *capacity = bytes;
  }

  std::size_t size;
  std::size_t* capacity;
  void** data;
};

DataType unsigned_type_of_size(std::size_t bytes) {
  for (const DataType type : {DataType::uint8, DataType::uint16, DataType::uint32, DataType::uint64}) {
    if (size_of(type) == bytes) return type;
  }
  throw Error("bitshuffle over elements of {} bytes; expected 1, 2, 4 or 8", bytes);
}

std::size_t decode_framed_chunk(const FilterBuffer& buffer, Codec codec, DataType type) {
  if (buffer.size < chunk_header_bytes) throw Error("{}", describe(ChunkFault::truncated));
  std::size_t bytes = 0;
  for (const std::byte digit : buffer.input().first(8)) bytes = bytes << 8U | std::to_integer<std::size_t>(digit);
  return buffer.replace(bytes, [&](std::span<std::byte> output) {
    const FrameFormat format{{.rows = 1, .columns = bytes / size_of(type)}, type, codec};
    const ChunkFault fault = decode_chunk(format, buffer.input(), output.first(format.frame_bytes()));
    if (fault != ChunkFault::none) throw Error("{}", describe(fault));
  });
}

std::size_t decode_bitshuffle_filter(const FilterBuffer& buffer, std::span<const unsigned> values) {
  const BitshuffleParameters parameters(values);
  const DataType type = unsigned_type_of_size(parameters.element_bytes);
  if (const auto codec = parameters.codec()) return decode_framed_chunk(buffer, *codec, type);
  if (parameters.compression != 0) throw Error("bitshuffle with the unknown compression {}", parameters.compression);
  if (parameters.block_elements % 8 != 0) throw Error("{}", describe(ChunkFault::bad_block_size));

  const std::size_t block =
      parameters.block_elements != 0 ? parameters.block_elements * size_of(type) : default_block_bytes;
  return buffer.replace(buffer.size, [&](std::span<std::byte> output) {
    const std::size_t shuffled = buffer.size - buffer.size % (8 * size_of(type));
    for (std::size_t at = 0; at < shuffled; at += block) {
      unshuffle_bits(buffer.input().subspan(at, std::min(block, shuffled - at)), size_of(type), &output[at]);
    }
    std::copy_n(buffer.input().data() + shuffled, buffer.size - shuffled, output.data() + shuffled);
  });
}

template <int Id>
size_t run_filter(unsigned flags, size_t count, const unsigned* values, size_t size, size_t* capacity, void** data) {
  if ((flags & H5Z_FLAG_REVERSE) == 0) return 0;
  try {
    const FilterBuffer buffer{size, capacity, data};
    if (Id == lz4_filter) return decode_framed_chunk(buffer, Codec::lz4_hdf5, DataType::uint8);
    return decode_bitshuffle_filter(buffer, {values, count});
  } catch (const std::exception& error) {
    H5Epush2(H5E_DEFAULT, __FILE__, "filter", __LINE__, H5E_ERR_CLS, H5E_PLINE, H5E_CANTFILTER, "%s", error.what());
    return 0;
  }
}

template <int Id>
void register_decoder(const char* name) {
  // In a process shared with h5py, a plugin that can also write may be there first.
  unsigned abilities = 0;
  if (H5Zget_filter_info(Id, &abilities) >= 0) return;
  const H5Z_class2_t filter{H5Z_CLASS_T_VERS, Id, 0, 1, name, nullptr, nullptr, run_filter<Id>};
  check(H5Zregister(&filter), "cannot register the {} filter", name);
}

}  // namespace

std::vector<Filter> filters_of(Id creation_list) {
  std::vector<Filter> filters;
  const int count = check(H5Pget_nfilters(creation_list), "cannot read the filters");
  for (int index = 0; index < count; ++index) {
    std::array<unsigned, 16> values{};
    std::array<char, 64> name{};
    std::size_t used = values.size();
    const int id = check(H5Pget_filter2(creation_list, static_cast<unsigned>(index), nullptr, &used, values.data(),
                                        name.size() - 1, name.data(), nullptr),
                         "cannot read the filters");
    filters.push_back({id, name.data(), {values.begin(), values.begin() + std::min(used, values.size())}});
  }
  return filters;
}

std::optional<Codec> codec_of(const Filter& filter, std::size_t element_bytes) {
  if (filter.id == lz4_filter) return Codec::lz4_hdf5;
  const BitshuffleParameters parameters(filter.parameters);
  if (filter.id != bitshuffle_filter || parameters.element_bytes != element_bytes) return std::nullopt;
  return parameters.codec();
}

void register_filters() {
  register_decoder<bitshuffle_filter>("bitshuffle");
  register_decoder<lz4_filter>("lz4");
}

ExpectedChunkSize::ExpectedChunkSize(std::span<const Filter> pipeline, std::size_t bytes) {
  for (const Filter& filter : pipeline) {
    if (filter.id == bitshuffle_filter || filter.id == lz4_filter) expected_chunk_bytes = bytes;
    // Any other filter ahead of ours changes the size.
    if (filter.id != H5Z_FILTER_SHUFFLE) break;
  }
}

ExpectedChunkSize::~ExpectedChunkSize() { expected_chunk_bytes = 0; }

}  // namespace ringstream::hdf5
