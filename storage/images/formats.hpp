#pragma once

#include <string>

#include "storage/hdf5/input_file.hpp"
#include "storage/images/image_file.hpp"
#include "storage/images/samples.hpp"

namespace ringstream::images {

// These throw `InputError` with a cause that `read_image` puts the file's name to.
Image<double> read_npy(ByteReader& file);
Image<double> read_edf(ByteReader& file);
Image<double> read_fit2d_mask(ByteReader& file);
Image<double> read_tiff(const std::string& file);

/// Its errors name the file.
Image<double> read_hdf5(const hdf5::Location& location, ImageUse use);

}  // namespace ringstream::images
