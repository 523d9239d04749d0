#include "storage/hdf5/external_storage.hpp"

#include <hdf5.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <limits>

#include "storage/hdf5/input_file.hpp"
#include "storage/hdf5/missing_data.hpp"

namespace ringstream::hdf5 {
namespace {

/// HDF5 obeys HDF5_EXTFILE_PREFIX over all else. Without it, files that were moved together should stay together.
std::string external_folder(Id dataset, const std::vector<ExternalStorage::Part>& parts) {
  std::error_code ignored;
  const auto beside = std::filesystem::absolute(file_name_of(dataset), ignored).parent_path();
  if (const char* given = std::getenv("HDF5_EXTFILE_PREFIX"); given != nullptr && *given != '\0') {
    std::string folder = given;
    return folder.starts_with("${ORIGIN}") ? folder.replace(0, 9, beside.string() + "/") : folder;
  }
  const auto found_in = [&](const std::filesystem::path& folder) {
    return std::any_of(parts.begin(), parts.end(), [&](const ExternalStorage::Part& part) {
      return !part.file.starts_with('/') && std::filesystem::exists(folder / part.file, ignored);
    });
  };
  return found_in(beside) || !found_in({}) ? beside.string() : "";
}

}  // namespace

ExternalStorage::ExternalStorage(Id dataset, Id creation_list) {
  const int count = check(H5Pget_external_count(creation_list), "cannot read its external files");
  if (count == 0) return;
  std::uint64_t end = 0;
  for (int index = 0; index < count; ++index) {
    std::array<char, 4097> name{};
    off_t offset = 0;
    hsize_t size = 0;
    check(H5Pget_external(creation_list, static_cast<unsigned>(index), name.size() - 1, name.data(), &offset, &size),
          "cannot read its external files");
    const std::uint64_t first = end;
    end += std::min<std::uint64_t>(size, std::numeric_limits<std::uint64_t>::max() - end);
    parts_.push_back({name.data(), static_cast<std::uint64_t>(offset), first, end});
  }
  folder_ = external_folder(dataset, parts_);
  for (Part& part : parts_) part.file = std::filesystem::path(folder_) / part.file;
}

void ExternalStorage::require(std::uint64_t first, std::uint64_t end) const {
  auto part = std::partition_point(parts_.begin(), parts_.end(), [&](const Part& other) { return other.end <= first; });
  for (; part != parts_.end() && part->first < end; ++part) {
    std::error_code error;
    const std::uint64_t size = std::filesystem::file_size(part->file, error);
    if (error) {
      throw MissingData(MissingData::Reason::missing_source,
                        fmt::format("the external file {} is missing: {}", part->file, error.message()));
    }
    if (size < part->offset || size - part->offset < std::min(end, part->end) - part->first) {
      throw MissingData(MissingData::Reason::unwritten,
                        fmt::format("the external file {} ends early, after {} bytes", part->file, size));
    }
  }
}

}  // namespace ringstream::hdf5
