#pragma once

#include "storage/hdf5/library.hpp"
#include "storage/nexus/staged_file.hpp"

namespace ringstream::nexus {

/// Starts an HDF5 file in `bytes`, which must outlive it, in SWMR mode and the format of HDF5 1.10.
hdf5::Handle create_staged_hdf5(StagedFile& bytes);

}  // namespace ringstream::nexus
