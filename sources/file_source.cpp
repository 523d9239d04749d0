#include "sources/file_source.hpp"

#include "sources/hdf5/hdf5_source.hpp"

namespace ringstream {

std::unique_ptr<FileSource> open_file_source(const std::string& location, const FileSourceOptions& options) {
  return open_hdf5_source(location, options);
}

}  // namespace ringstream
