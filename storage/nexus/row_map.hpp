#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>

namespace ringstream::nexus {

/// Decides which row of an entry a frame takes: row i of a series is its frame i, with gaps left for absent frames.
/// Gaps cost disk space, so they are rationed. A frame that would need more starts a new stretch in the next row.
class RowMap {
 public:
  /// Consecutive rows that hold consecutive frames.
  struct Stretch {
    std::uint64_t first_frame = 0;
    std::uint64_t first_row = 0;
    std::uint64_t rows = 0;
  };

  struct Place {
    std::uint64_t row = 0;
    /// How many rows were added for it: its own and the gap before, or none.
    std::uint64_t added = 0;
    /// Whether no frame had this row before.
    bool vacant = true;
  };

  /// Rows for absent frames that a series may have, and how many more it earns with each frame that comes.
  static constexpr std::uint64_t gap_allowance = std::uint64_t{1} << 20U;
  static constexpr std::uint64_t gap_per_frame = 16;
  /// The longest gap before a frame whose number is past those announced.
  static constexpr std::uint64_t unannounced_gap = 4096;
  /// A detector that is stopped by hand often announces millions of frames, which must not all become rows.
  static constexpr std::uint64_t tail_allowance = 65536;

  /// `end_frame` is one past the last frame announced.
  void begin_series(std::uint64_t first_frame, std::optional<std::uint64_t> end_frame);
  /// Lets gaps hold this many more rows.
  void allow(std::uint64_t rows) { allowance_ += rows; }

  /// Nothing if the frame has no place in the current stretch.
  std::optional<Place> place(std::uint64_t frame);
  /// Starts a stretch at this frame. It replaces the current one if that has no rows.
  void restart(std::uint64_t frame);
  /// Adds rows for announced frames that never came, and returns how many.
  std::uint64_t add_tail();

  /// Of a frame of this series that was placed.
  [[nodiscard]] std::optional<std::uint64_t> row_of(std::uint64_t frame) const;
  [[nodiscard]] const Stretch& stretch() const { return stretches_.back(); }
  [[nodiscard]] std::uint64_t rows() const { return stretch().first_row + stretch().rows; }

 private:
  /// Frames come nearly in order, so only so many stretches and gaps are remembered.
  static constexpr std::size_t remembered = 4096;

  bool take_from_gap(std::uint64_t row);
  void remember_gap(std::uint64_t first, std::uint64_t end);

  std::deque<Stretch> stretches_{Stretch{}};
  /// First row to one past the last.
  std::map<std::uint64_t, std::uint64_t> gaps_;
  std::optional<std::uint64_t> end_frame_;
  std::uint64_t allowance_ = 0;
};

}  // namespace ringstream::nexus
