#include "server/view/saved_history.hpp"

#include <bit>

#include "core/spot_arrays.hpp"

namespace ringstream::view {
namespace {

/// Each is a seek on a cold disk.
constexpr std::uint64_t most_sampled_rows = 256;
/// So many are read in about the time of a sample.
constexpr std::uint64_t stretches_without_sample = 8;

/// Images, spots and the errors and sums beside a pattern are most of a file, and no history has them.
SavedOutput part_for_history(const SavedOutput& output) {
  const Patterns& layout = output.description.layout;
  const Array* const intensity = find_array(layout, "intensity");
  return narrowed(output, [&](const Array& array) {
    if (!array.per_frame()) return !is_of_spots(array);
    if (array.dims.size() == 1 || layout.labels.contains(array.dims.back())) return true;
    if (array.dims.size() > 2) return false;
    const bool is_beside_pattern = intensity != nullptr && array.dims == intensity->dims && array.name != "intensity";
    return !is_beside_pattern || array.name == array.dims.back();
  });
}

}  // namespace

bool SavedHistory::advance(FollowedFile& file) {
  if (!has_begun_) {
    const std::size_t stretch = file.read(source_.entry, [this](const ResultEntry& entry) {
      return part_for_history(output_named(entry, source_.output)).rows_at_a_time();
    });
    has_begun_ = true;
    if (rows() > std::max(stretches_without_sample * stretch, 2 * most_sampled_rows)) {
      sample(file);
      return true;
    }
  }
  add_to(keeper_, file, unread_);
  // A sample of the whole says more than all of the start.
  if (unread_rows() > 0 && is_sample_) return false;
  is_sample_ = false;
  if (keeper_) picture_ = picture_of(*keeper_);
  return true;
}

void SavedHistory::add_to(std::optional<live::HistoryKeeper>& keeper, FollowedFile& file, RowRange& rows) const {
  RowRange rest = rows;
  bool row_per_frame = true;
  const std::vector<Patterns> parts = file.read(source_.entry, [&](const ResultEntry& entry) {
    const SavedOutput output = part_for_history(output_named(entry, source_.output));
    row_per_frame = output.description.row_per_frame;
    const RowRange stretch = rest.take(output.rows_at_a_time());
    if (stretch.end > output.rows()) throw InputError("'{}' has fewer rows than it had", source_.output);
    return results_among(entry, output, stretch, source_.by_row);
  });
  for (const Patterns& part : parts) {
    if (!keeper) keeper.emplace(part, row_per_frame, source_.bytes);
    keeper->add(part, source_.with_beamline_values);
  }
  rows = rest;
}

live::History SavedHistory::picture_of(const live::HistoryKeeper& keeper) const {
  live::History history = keeper.snapshot();
  if (source_.by_row && !history.by_result) history.counts = "row";
  return history;
}

void SavedHistory::sample(FollowedFile& file) {
  const std::uint64_t step = std::bit_ceil((rows() + most_sampled_rows - 1) / most_sampled_rows);
  std::optional<live::HistoryKeeper> keeper;
  for (std::uint64_t row = unread_.first; row < unread_.end; row += step) {
    RowRange one{row, row + 1};
    try {
      add_to(keeper, file, one);
    } catch (const InputError&) {
      // Reading all rows meets this one again, and tells of it.
      if (keeper && keeper->history().by_result) break;
    }
  }
  is_sample_ = true;
  if (!keeper) return;
  live::History history = picture_of(*keeper);
  if (history.by_result) {
    history.stride *= step;
  } else if (step > history.stride) {
    // The rows between the samples would be drawn as lost frames.
    std::size_t kept = 0;
    for (std::size_t row = 0; row < history.rows.size(); row += step / history.stride) {
      history.rows[kept++] = history.rows[row];
    }
    history.rows.resize(kept);
    history.stride = step;
  }
  picture_ = std::move(history);
}

}  // namespace ringstream::view
