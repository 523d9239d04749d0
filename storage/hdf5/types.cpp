#include "storage/hdf5/types.hpp"

#include <hdf5.h>

#include <array>

namespace ringstream::hdf5 {

Id type_id(DataType type) {
  switch (type) {  // clang-format off
    case DataType::uint8: return H5T_STD_U8LE;
    case DataType::uint16: return H5T_STD_U16LE;
    case DataType::uint32: return H5T_STD_U32LE;
    case DataType::uint64: return H5T_STD_U64LE;
    case DataType::int8: return H5T_STD_I8LE;
    case DataType::int16: return H5T_STD_I16LE;
    case DataType::int32: return H5T_STD_I32LE;
    case DataType::int64: return H5T_STD_I64LE;
    case DataType::float32: return H5T_IEEE_F32LE;
    case DataType::float64: break;
  }  // clang-format on
  return H5T_IEEE_F64LE;
}

Handle text_type() {
  Handle type = own(H5Tcopy(H5T_C_S1), "cannot make a text type");
  check(H5Tset_size(type, H5T_VARIABLE), "cannot make a text type");
  check(H5Tset_cset(type, H5T_CSET_UTF8), "cannot make a text type");
  return type;
}

Handle bool_type() {
  Handle type = own(H5Tenum_create(H5T_STD_I8LE), "cannot make a boolean type");
  for (const std::int8_t value : {std::int8_t{0}, std::int8_t{1}}) {
    check(H5Tenum_insert(type, value != 0 ? "TRUE" : "FALSE", &value), "cannot make a boolean type");
  }
  return type;
}

Handle small_transfer() {
  Handle list = own(H5Pcreate(H5P_DATASET_XFER), "cannot make a transfer list");
  check(H5Pset_buffer(list, 4096, nullptr, nullptr), "cannot make a transfer list");
  return list;
}

std::optional<DataType> number_type_of(Id stored_type) {
  const H5T_class_t kind = H5Tget_class(stored_type);
  const std::size_t size = H5Tget_size(stored_type);
  if (kind == H5T_ENUM) return number_type_of(own(H5Tget_super(stored_type), "cannot read an enumeration"));
  if (kind == H5T_FLOAT) return size <= 4 ? DataType::float32 : DataType::float64;
  if (kind != H5T_INTEGER || size > 8) return std::nullopt;
  const DataType narrowest = H5Tget_sign(stored_type) == H5T_SGN_NONE ? DataType::uint8 : DataType::int8;
  return static_cast<DataType>(static_cast<int>(narrowest) + (size > 1) + (size > 2) + (size > 4));
}

std::string describe_other_type(Id stored_type) {
  const H5T_class_t kind = H5Tget_class(stored_type);
  if (kind == H5T_STRING && H5Tis_variable_str(stored_type) > 0) return "text";
  if (kind == H5T_VLEN) return "lists of varying length";
  const char* other = kind == H5T_COMPOUND ? "records" : "items";
  return fmt::format("{} of {} bytes", kind == H5T_STRING ? "strings" : other, H5Tget_size(stored_type));
}

Handle make_space(std::span<const std::size_t> shape) {
  if (shape.empty()) return own(H5Screate(H5S_SCALAR), "cannot make a dataspace");
  const std::vector<hsize_t> sizes(shape.begin(), shape.end());
  return own(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr), "cannot make a dataspace");
}

std::vector<std::size_t> space_shape(Id space) {
  std::array<hsize_t, H5S_MAX_RANK> sizes{};
  const int rank = check(H5Sget_simple_extent_dims(space, sizes.data(), nullptr), "cannot read a shape");
  return {sizes.begin(), sizes.begin() + rank};
}

std::vector<std::size_t> dataset_shape(Id dataset) {
  return space_shape(own(H5Dget_space(dataset), "cannot read a dataset's shape"));
}

bool can_grow(Id dataset) {
  std::array<hsize_t, H5S_MAX_RANK> sizes{};
  std::array<hsize_t, H5S_MAX_RANK> limits{};
  const Handle space = own(H5Dget_space(dataset), "cannot read a dataset's shape");
  check(H5Sget_simple_extent_dims(space, sizes.data(), limits.data()), "cannot read a shape");
  return sizes != limits;
}

std::string shape_text(std::span<const std::size_t> shape) {
  std::string text;
  for (const std::size_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

}  // namespace ringstream::hdf5
