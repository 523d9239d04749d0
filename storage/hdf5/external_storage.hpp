#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "storage/hdf5/library.hpp"

namespace ringstream::hdf5 {

/// The plain files that hold a dataset's bytes, as when HDF5 wraps EDF images. HDF5 reads zeros past their ends.
class ExternalStorage {
 public:
  struct Part {
    std::string file;
    std::uint64_t offset = 0;
    /// Its place among the dataset's bytes.
    std::uint64_t first = 0;
    std::uint64_t end = 0;
  };

  ExternalStorage() = default;
  /// Throws `Failure`.
  ExternalStorage(Id dataset, Id creation_list);

  /// Empty for an ordinary dataset.
  [[nodiscard]] const std::vector<Part>& parts() const { return parts_; }
  /// Where relative names start, which HDF5 must be told. Empty for the working folder.
  [[nodiscard]] const std::string& folder() const { return folder_; }

  /// Throws `MissingData` unless the files hold these bytes of the dataset.
  void require(std::uint64_t first, std::uint64_t end) const;

 private:
  std::vector<Part> parts_;
  std::string folder_;
};

}  // namespace ringstream::hdf5
