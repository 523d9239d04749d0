#pragma once

#include "server/view/file_rows.hpp"

namespace ringstream::view {

/// Builds the history of one output of a result file, a stretch of rows at a time.
class SavedHistory {
 public:
  struct Source {
    std::size_t entry = 0;
    std::string output;
    std::uint64_t first_row = 0;
    /// The frames are numbered as under `joint_run`.
    bool by_row = false;
    bool with_beamline_values = false;
    /// For the waterfall.
    std::size_t bytes = 0;
  };

  explicit SavedHistory(Source source) : source_(std::move(source)), unread_{source_.first_row, source_.first_row} {}

  /// The rows before this one will not change any more.
  void extend(std::uint64_t end) { unread_.end = std::max(unread_.end, end); }
  /// Reads on. Where all rows would take long, it first makes a picture from an even sample of them. Returns whether
  /// `picture` has changed.
  bool advance(FollowedFile& file);

  [[nodiscard]] std::uint64_t unread_rows() const { return unread_.size(); }
  [[nodiscard]] std::uint64_t rows() const { return unread_.end - source_.first_row; }
  [[nodiscard]] bool is_sample() const { return is_sample_; }
  [[nodiscard]] const std::optional<live::History>& picture() const { return picture_; }

 private:
  /// Takes a stretch from the front of the rows.
  void add_to(std::optional<live::HistoryKeeper>& keeper, FollowedFile& file, RowRange& rows) const;
  [[nodiscard]] live::History picture_of(const live::HistoryKeeper& keeper) const;
  void sample(FollowedFile& file);

  Source source_;
  RowRange unread_;
  std::optional<live::HistoryKeeper> keeper_;
  std::optional<live::History> picture_;
  bool has_begun_ = false;
  bool is_sample_ = false;
};

}  // namespace ringstream::view
