#pragma once

#include "protocol/series_header.hpp"
#include "storage/hdf5/library.hpp"
#include "storage/nexus/records.hpp"
#include "storage/nexus/saved_recipe.hpp"

// The parts of a file that are written once.
namespace ringstream::nexus {

void describe_file(hdf5::Id file, const std::string& path);

/// Makes the entry's `instrument` and `sample`.
void describe_measurement(hdf5::Id entry, const FileNotes& notes, const SeriesHeader& header);

/// Makes the entry's `provenance` and the instrument's `monochromator`.
void describe_recipe(hdf5::Id entry, const SavedRecipe& recipe, const SeriesHeader& header);

/// Fills an output's NXsubentry with all that NXazint asks for but `data` and `monitor`.
void describe_reduction(hdf5::Id entry, hdf5::Id subentry, const OutputDescription& output);

}  // namespace ringstream::nexus
