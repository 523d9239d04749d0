#pragma once

#include <chrono>
#include <deque>
#include <map>

#include "server/live/results.hpp"
#include "server/live/telling_frames.hpp"

namespace ringstream::live {

/// What a reduction's rows were made with.
struct RowOrigin {
  static std::shared_ptr<const RowOrigin> of(OutputDescription output, std::string settings_json);

  OutputDescription output;
  /// Of the whole request.
  std::string settings_json;
};

/// In metres. In an energy scan, that of the first row.
std::optional<double> own_wavelength_or(const Patterns& patterns, std::optional<double> usual);

/// Rows that were made alike. Later rows may follow in the same memory, but these never change, so they can be read
/// without a lock.
struct KeptBlock {
  struct Memory {
    /// Its arrays have room for all rows that the block can take.
    NewestRow rows;
    /// Null for an operator's.
    std::shared_ptr<const RowOrigin> origin;
    std::size_t bytes = 0;
  };

  [[nodiscard]] const std::string& run() const { return memory->rows.patterns.id.run; }
  /// Calls `take` for each run of rows that are of those frames.
  void read(const FrameStretch& frames, const Results::TakeRows& take) const;

  std::shared_ptr<const Memory> memory;
  std::size_t count = 0;
  /// The lowest and the highest frame in it.
  std::uint64_t first = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t last = 0;
  /// One more than the last frame of the row that came before its first; 0 at the start of a series.
  std::uint64_t follows_from = 0;
  /// That row was not copied.
  bool follows_gap = false;
};

/// One reduction's exact rows: all the recent ones, of any series, and of older ones those that stand out.
class KeptRows {
 public:
  /// Copies them into blocks of about `block_bytes`. Of images that come fast it takes only some.
  void add(const Patterns& patterns, std::optional<double> wavelength, const std::shared_ptr<const RowOrigin>& origin,
           std::size_t block_bytes);
  /// The block that is forgotten next; null if there is none.
  [[nodiscard]] const KeptBlock* oldest() const { return recent_.empty() ? nullptr : &recent_.front(); }
  /// Forgets that, but for the `telling` frames that are among the most surprising of their row of `history`.
  void forget_oldest(std::span<const TellingFrame> telling, const History& history);
  [[nodiscard]] std::size_t bytes() const { return recent_bytes_ + telling_bytes_; }

  /// Those that may have some of the frames, in order.
  [[nodiscard]] std::vector<KeptBlock> blocks_of(const FrameStretch& frames) const;
  /// The frame from which on it has every row that came of that run; the largest number if there is none.
  [[nodiscard]] std::uint64_t whole_from(const std::string& run) const;
  [[nodiscard]] const std::deque<KeptBlock>& recent() const { return recent_; }

 private:
  struct Telling {
    KeptBlock block;
    double surprise = 0;
  };
  using TellingRows = std::map<std::uint64_t, Telling>;

  /// How many of those rows there is time to copy.
  std::size_t rows_allowed(const Patterns& patterns);
  void keep_telling(const KeptBlock& from, const TellingFrame& frame, const History& history);
  std::pair<TellingRows::iterator, TellingRows::iterator> in_row_of(std::uint64_t frame, const History& history);
  /// Leaves the most surprising few in that frame's row of the history. Returns the first of the later rows.
  TellingRows::iterator thin_row(std::uint64_t frame, const History& history);
  void drop_dullest(TellingRows::iterator first, TellingRows::iterator end);

  std::deque<KeptBlock> recent_;
  std::size_t recent_bytes_ = 0;
  /// The run of the last row that came, one more than its last frame, and whether it was passed over.
  std::string run_;
  std::uint64_t reached_ = 0;
  bool skipped_ = false;
  /// By frame, of one run.
  TellingRows telling_;
  std::size_t telling_bytes_ = 0;
  std::uint64_t thinned_stride_ = 0;
  /// Until when the images that have been copied have used up the time for that.
  std::chrono::steady_clock::time_point busy_until_;
};

}  // namespace ringstream::live
