#pragma once

// Which rows of a result file hold results.

#include "storage/results/result_file.hpp"

namespace ringstream {

/// What became of up to `count` of the entry's frames. It reads a byte for each.
std::vector<nexus::FrameStatus> saved_statuses(const ResultEntry& entry, std::uint64_t first, std::size_t count);

/// Whether that row of an output by frame has, beside the frame's stamps and values, only what stands for absent.
bool is_blank_row(const Patterns& rows, std::size_t row);

/// Where the blank rows at the end of an output by frame begin, but not before `from`. While a series is written, the
/// rows of a fit or an operator that lags behind the frames are there already, and are filled later.
std::uint64_t written_rows(const SavedOutput& output, std::uint64_t from);

}  // namespace ringstream
