#include "storage/images/image_file.hpp"

#include "storage/images/formats.hpp"

namespace ringstream {
namespace {

bool starts_as_tiff(std::string_view start) {
  using namespace std::string_view_literals;
  start = start.substr(0, 4);
  return start == "II*\0"sv || start == "MM\0*"sv || start == "II+\0"sv || start == "MM\0+"sv;
}

Image<double> read_plain_image(const hdf5::Location& location) {
  images::ByteReader file(location.file);
  const std::string start = file.read_up_to(16);
  file.rewind();
  if (!location.path.empty()) throw InputError("not an HDF5 file, so it has no dataset {}", location.path);

  if (start.starts_with("\x93NUMPY")) return images::read_npy(file);
  if (starts_as_tiff(start)) return images::read_tiff(location.file);
  if (start.size() == 16 && start[0] == 'M' && start[4] == 'A' && start[8] == 'S' && start[12] == 'K') {
    return images::read_fit2d_mask(file);
  }
  const std::size_t first = start.find_first_not_of(" \r\n");
  if (first != std::string::npos && start[first] == '{') return images::read_edf(file);
  if (start.starts_with("PK")) throw InputError("a zip archive, as numpy.savez writes; save the array with numpy.save");
  throw InputError("{}; expected HDF5, NumPy .npy, EDF, TIFF or a Fit2D mask",
                   start.empty() ? "empty" : "not a known image format");
}

}  // namespace

Image<double> read_image(const std::string& location, ImageUse use) {
  const hdf5::Location place(location);
  if (hdf5::is_hdf5_file(place.file)) return images::read_hdf5(place, use);
  try {
    return read_plain_image(place);
  } catch (const InputError& error) {
    throw InputError("{}: {}", place.file, error.what());
  }
}

bool is_dioptas_mask(const std::string& file) {
  return file.ends_with(".mask") && starts_as_tiff(images::ByteReader(hdf5::Location(file).file).read_up_to(4));
}

}  // namespace ringstream
