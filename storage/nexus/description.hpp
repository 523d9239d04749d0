#pragma once

#include <map>
#include <memory>

#include "protocol/series_header.hpp"
#include "storage/hdf5/library.hpp"
#include "storage/nexus/records.hpp"
#include "storage/nexus/saved_recipe.hpp"

// The parts of a file that are written once.
namespace ringstream::nexus {

/// The datasets of the last entry's flats, darks and labels, by image. The next entry links to those that it shares.
using StoredImages = std::map<std::shared_ptr<const void>, hdf5::Handle>;

void describe_file(hdf5::Id file, const std::string& path);

/// Makes the entry's `instrument` and `sample`.
void describe_measurement(hdf5::Id entry, const FileNotes& notes, const SeriesHeader& header);

/// Makes the entry's `provenance` and the instrument's `monochromator`.
void describe_recipe(hdf5::Id entry, const SavedRecipe& recipe, const SeriesHeader& header, StoredImages& images);

/// Nothing unless it is a pattern or a cake along q or 2θ, which are all that NXazint knows.
std::optional<std::string_view> nxazint_definition(const Patterns& layout);

/// Fills an output's NXsubentry with all that NXazint asks for but `data` and `monitor`.
void describe_reduction(hdf5::Id entry, hdf5::Id subentry, const OutputDescription& output);

}  // namespace ringstream::nexus
