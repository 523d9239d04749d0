#pragma once

// What the page tells of a result file beside its plots.

#include <array>

#include "server/view/file_rows.hpp"

namespace ringstream::view {

/// What became of the frames in some rows of an entry.
class FrameTally {
 public:
  explicit FrameTally(std::uint64_t first_row = 0) : next_row_(first_row) {}

  /// Counts on to the end of those series.
  void count(const ResultEntry& entry, LineRange lines);

  [[nodiscard]] std::uint64_t of(nexus::FrameStatus status) const { return counts_[static_cast<std::size_t>(status)]; }
  [[nodiscard]] std::optional<std::uint64_t> last_reduced_row() const { return last_reduced_row_; }
  /// By the cause in words. Causes without a frame are left out.
  [[nodiscard]] std::map<std::string, std::uint64_t> losses() const;
  /// "7, 13 to 20, …", with row 0 numbered `offset`. Empty if no frame is lost.
  [[nodiscard]] std::string lost_numbers(std::uint64_t offset) const;

 private:
  std::uint64_t next_row_;
  std::array<std::uint64_t, static_cast<std::size_t>(nexus::FrameStatus::not_saved) + 1> counts_{};
  std::optional<std::uint64_t> last_reduced_row_;
  /// The first few stretches, and whether there are more.
  std::vector<RowRange> lost_;
  bool has_more_lost_ = false;
};

/// Sentences on what went wrong in those series, the latest first. The last one's doubts are left to the overview.
std::vector<std::string> troubles_of_series(const ResultEntry& entry, LineRange lines);

}  // namespace ringstream::view
