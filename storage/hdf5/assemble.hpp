#pragma once

#include <span>

#include "storage/hdf5/source_tracer.hpp"

namespace ringstream::hdf5 {

/// Turns `count` elements of one type into another.
using Conversion = void (*)(DataType from, const std::byte* elements, std::size_t count, DataType to, std::byte* into);

/// For `Conversion`: to float64, whatever `to` says.
void convert_to_double(DataType from, const std::byte* elements, std::size_t count, DataType to, std::byte* into);

enum class Unwritten : std::uint8_t { is_missing, is_fill_value };

/// Reads the pieces into their places in an array of `type`, and leaves the rest of it alone. Throws `MissingData`.
void assemble(std::span<const Piece> pieces, Unwritten unwritten, Conversion convert, DataType type,
              std::span<std::byte> into);

/// Sorted, with those that touch or overlap made one.
std::vector<Run> merge_runs(std::vector<Run> runs);
/// The places that the pieces fill, merged.
std::vector<Run> places_of(std::span<const Piece> pieces);
std::uint64_t total_count(std::span<const Run> runs);

}  // namespace ringstream::hdf5
