#pragma once

// Finds given frames among the rows of a result file.

#include "server/live/results.hpp"
#include "storage/results/followed_file.hpp"

namespace ringstream::view {

struct RowRange {
  std::uint64_t first = 0;
  std::uint64_t end = 0;

  [[nodiscard]] std::uint64_t size() const { return end - std::min(first, end); }
  /// Splits off up to so many from the front.
  RowRange take(std::uint64_t count) {
    count = std::min(count, size());
    first += count;
    return {first - count, first};
  }
};

/// Lines of `ResultEntry::series`, from `first` to `last` inclusive.
struct LineRange {
  std::uint32_t first = 0;
  std::uint32_t last = 0;

  bool operator==(const LineRange&) const = default;
};

/// Frame numbers start again in each series of a step scan. Shown together, its frames are numbered by their rows in
/// the entry, and go by this run.
std::string joint_run(const ResultEntry& entry);

/// For one that was there before. Throws `InputError` if the file has been replaced by one without it.
const SavedOutput& output_named(const ResultEntry& entry, const std::string& name);

/// The output that its setting `input` names. Null if that was not saved.
const SavedOutput* input_of(const ResultEntry& entry, const SavedOutput& output);

RowRange rows_of_lines(const ResultEntry& entry, const SavedOutput& output, LineRange lines);

/// A copy that reads only those arrays.
SavedOutput narrowed(SavedOutput output, const std::function<bool(const Array&)>& is_wanted);

/// Those of the rows that have results, in parts of one series each. With `by_row`, as they are under `joint_run`.
std::vector<Patterns> results_among(const ResultEntry& entry, const SavedOutput& output, RowRange rows, bool by_row);

/// Adds the wavelength of the first of them.
live::NewestRow with_wavelength(const ResultEntry& entry, Patterns rows);

/// As `Results::read_rows`, from one entry. It reads nothing of other frames, but for the stamps of sums. The rows have
/// their own runs and numbers, also if they are asked for under `joint_run`.
void read_saved_frames(FollowedFile& file, std::size_t entry, const std::string& name, const live::FrameStretch& frames,
                       const live::Results::TakeRows& take);

}  // namespace ringstream::view
