#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/data_type.hpp"
#include "storage/hdf5/library.hpp"

namespace ringstream::hdf5 {

/// The library's own little-endian type. Not to be closed.
Id type_id(DataType type);
/// UTF-8 of variable length, which h5py reads as text.
Handle text_type();
/// The enumeration that h5py reads as `bool`, over one byte.
Handle bool_type();

/// For reading or writing a few items. By default HDF5 clears two megabytes to convert even one text.
Handle small_transfer();

/// The smallest of our types that holds a stored integer, float or enumeration. Nothing for text and the like.
std::optional<DataType> number_type_of(Id stored_type);
/// What a type that is no number holds, such as "strings of 3 bytes".
std::string describe_other_type(Id stored_type);

/// An empty shape makes a scalar.
Handle make_space(std::span<const std::size_t> shape);
/// Of a dataspace; empty for a scalar.
std::vector<std::size_t> space_shape(Id space);
std::vector<std::size_t> dataset_shape(Id dataset);
/// Whether a writer may add to it.
bool can_grow(Id dataset);
/// "[10, 2162, 2068]"
std::string shape_text(std::span<const std::size_t> shape);

}  // namespace ringstream::hdf5
