#include "storage/results/saved_columns.hpp"

#include <hdf5.h>

#include "storage/hdf5/missing_data.hpp"
#include "storage/hdf5/read.hpp"
#include "storage/hdf5/types.hpp"

namespace ringstream {

SavedColumn::SavedColumn(hdf5::Id file, const std::string& path, std::string name) : dataset_(file, path) {
  const std::vector<std::size_t>& shape = dataset_.shape();
  if (shape.empty()) throw InputError("{} is damaged: it has no rows", dataset_.name());
  for (const std::size_t length : std::span(shape).subspan(1)) {
    if (length == 0 || length > most_saved_row_bytes / size_of(dataset_.type()) / row_elements_) {
      throw InputError("{} is damaged: its shape is {}", dataset_.name(), hdf5::shape_text(shape));
    }
    row_elements_ *= length;
  }
  layout = {.name = std::move(name), .type = dataset_.type(), .shape = shape, .dims = {"frame"}};
  layout.shape.front() = 0;
  layout.unit = hdf5::text_attribute(id(), "units").value_or("");
  if (layout.unit == "arbitrary units") layout.unit.clear();
}

Array SavedColumn::read(std::uint64_t first, std::size_t count) const {
  Array array = layout;
  array.shape.front() = count;
  array.data = Buffer::allocate(count * row_bytes());
  try {
    dataset_.read({first * row_elements_, count * row_elements_}, array.data.data());
  } catch (const hdf5::MissingData& missing) {
    throw InputError("{}; the file is damaged", missing.what());
  }
  return array;
}

std::vector<std::string> members_as_written(hdf5::Id group) {
  std::vector<std::string> names;
  const auto collect = [](hid_t /*group*/, const char* name, const H5L_info_t* /*link*/, void* into) -> herr_t {
    static_cast<std::vector<std::string>*>(into)->emplace_back(name);
    return 0;
  };
  if (H5Literate(group, H5_INDEX_CRT_ORDER, H5_ITER_INC, nullptr, collect, &names) < 0)
    return hdf5::member_names(group);
  return names;
}

bool is_linked_from_elsewhere(hdf5::Id object, const std::string& path) {
  return hdf5::text_attribute(object, "target").value_or(path) != path;
}

}  // namespace ringstream
