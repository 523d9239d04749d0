#include "storage/hdf5/read.hpp"

#include <hdf5.h>

#include <algorithm>
#include <cstring>

#include "storage/hdf5/types.hpp"

namespace ringstream::hdf5 {
namespace {

constexpr std::size_t max_metadata_bytes = std::size_t{1} << 22U;

/// Datasets and attributes have the same calls under different names.
struct MetadataItem {
  explicit MetadataItem(Id item) : id(item), is_attribute(item >= 0 && H5Iget_type(item) == H5I_ATTR) {
    if (!is_attribute && !is_dataset(item)) return;
    type = Handle(is_attribute ? H5Aget_type(id) : H5Dget_type(id));
    const Handle space(is_attribute ? H5Aget_space(id) : H5Dget_space(id));
    if (!type.valid() || !space.valid()) return;
    const auto points = static_cast<std::size_t>(std::max<hssize_t>(H5Sget_simple_extent_npoints(space), 0));
    if (points <= max_metadata_bytes / std::max(H5Tget_size(type), sizeof(double))) count = points;
  }

  [[nodiscard]] bool read(Id as_type, void* into) const {
    return (is_attribute ? H5Aread(id, as_type, into)
                         : H5Dread(id, as_type, H5S_ALL, H5S_ALL, small_transfer(), into)) >= 0;
  }

  Id id;
  bool is_attribute;
  Handle type;
  std::size_t count = 0;
};

std::vector<std::string> read_variable_texts(const MetadataItem& item) {
  std::vector<char*> pointers(item.count);
  if (!item.read(item.type, static_cast<void*>(pointers.data()))) return {};
  std::vector<std::string> texts;
  for (char* pointer : pointers) {
    texts.emplace_back(pointer != nullptr ? pointer : "");
    H5free_memory(pointer);
  }
  return texts;
}

std::vector<std::string> read_fixed_texts(const MetadataItem& item) {
  const std::size_t width = H5Tget_size(item.type);
  std::vector<char> padded(item.count * width);
  if (!item.read(item.type, padded.data())) return {};
  std::vector<std::string> texts;
  for (std::size_t start = 0; start < padded.size(); start += width) {
    std::string& text = texts.emplace_back(&padded[start], strnlen(&padded[start], width));
    text.erase(text.find_last_not_of(' ') + 1);
  }
  return texts;
}

template <typename T>
std::optional<T> first_element(const std::vector<T>& elements) {
  if (elements.empty()) return std::nullopt;
  return elements.front();
}

herr_t collect_member_name(hid_t /*group*/, const char* name, const H5L_info_t* /*link*/, void* names) {
  static_cast<std::vector<std::string>*>(names)->emplace_back(name);
  return 0;
}

}  // namespace

Handle try_open(Id parent, const std::string& path) { return Handle(H5Oopen(parent, path.c_str(), H5P_DEFAULT)); }

bool is_group(Id object) {
  return object >= 0 && (H5Iget_type(object) == H5I_GROUP || H5Iget_type(object) == H5I_FILE);
}

bool is_dataset(Id object) { return object >= 0 && H5Iget_type(object) == H5I_DATASET; }

std::vector<std::string> member_names(Id group) {
  std::vector<std::string> names;
  if (is_group(group)) H5Literate(group, H5_INDEX_NAME, H5_ITER_INC, nullptr, collect_member_name, &names);
  return names;
}

std::vector<std::string> read_texts(Id item) {
  const MetadataItem texts(item);
  if (texts.count == 0 || H5Tget_class(texts.type) != H5T_STRING) return {};
  return H5Tis_variable_str(texts.type) > 0 ? read_variable_texts(texts) : read_fixed_texts(texts);
}

std::vector<double> read_numbers(Id item) {
  const MetadataItem numbers(item);
  if (numbers.count == 0 || !number_type_of(numbers.type)) return {};
  std::vector<double> values(numbers.count);
  if (!numbers.read(H5T_NATIVE_DOUBLE, values.data())) return {};
  return values;
}

std::optional<std::string> read_text(Id parent, const std::string& path) {
  return first_element(read_texts(try_open(parent, path)));
}

std::optional<double> read_number(Id parent, const std::string& path) {
  return first_element(read_numbers(try_open(parent, path)));
}

Handle try_open_attribute(Id object, const std::string& name) {
  if (object < 0 || H5Aexists(object, name.c_str()) <= 0) return {};
  return Handle(H5Aopen(object, name.c_str(), H5P_DEFAULT));
}

std::optional<std::string> text_attribute(Id object, const std::string& name) {
  return first_element(read_texts(try_open_attribute(object, name)));
}

std::optional<double> number_attribute(Id object, const std::string& name) {
  return first_element(read_numbers(try_open_attribute(object, name)));
}

}  // namespace ringstream::hdf5
