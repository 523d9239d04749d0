#pragma once

// The maps over motors in a result file. Each has a group of its own, in which a step scan has one image for many rows.

#include "storage/results/result_file.hpp"

namespace ringstream {

/// Zero for any other output, and where no map was finished.
std::size_t saved_map_count(const SavedOutput& output);

/// One of them, as an output whose only row holds the image. That row has the stamps of the whole map, and belongs to
/// its first series. The layout's doubts are those of all its series.
SavedOutput open_saved_map(const ResultEntry& entry, const SavedOutput& output, std::size_t index);

/// The first and the last line of `ResultEntry::series` that one of them holds; nothing if a crash has left it empty.
std::optional<std::pair<std::uint32_t, std::uint32_t>> series_of_saved_map(const SavedOutput& output,
                                                                           std::size_t index);

/// Gives the `mean` and the `count` of a map the dimension of rows, and no row.
void give_map_rows(Patterns& layout);

}  // namespace ringstream
