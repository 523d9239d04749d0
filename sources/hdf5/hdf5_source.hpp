#pragma once

#include "sources/file_source.hpp"

namespace ringstream {

/// Takes "FILE" or "FILE::DATASET". It is one series, or several if its wavelength, its geometry or the kind of its
/// frames changes. Throws `InputError`.
std::unique_ptr<FileSource> open_hdf5_source(const std::string& location, const FileSourceOptions& options);

}  // namespace ringstream
