#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "storage/hdf5/library.hpp"

namespace ringstream::hdf5 {

/// Consecutive elements of a dataset, counted in C order.
struct Run {
  std::uint64_t start = 0;
  std::uint64_t count = 0;

  [[nodiscard]] std::uint64_t end() const { return start + count; }
};

/// The elements that a dataspace selects in a dataset. A virtual dataset pairs its own with its source's by their
/// rank: first with first, second with second.
class Selection {
 public:
  /// `shape` is the dataset's, which a stored selection does not know. The first dimension may be overrun, as it is
  /// in a source that was not written to its end. Throws `Failure`.
  Selection(Id space, std::span<const std::size_t> shape);

  /// Huge if `endless`.
  [[nodiscard]] std::uint64_t size() const { return size_; }
  /// Whether it goes on for as long as its dataset does.
  [[nodiscard]] bool endless() const { return endless_; }
  /// The elements in each repeat of an endless selection.
  [[nodiscard]] std::uint64_t period() const { return period_; }
  /// The elements at each selected index of the first dimension; 0 if that varies.
  [[nodiscard]] std::uint64_t slice_size() const { return axes_.empty() ? 0 : axes_.front().inner_size; }
  /// From the first element to the last.
  [[nodiscard]] Run span() const;

  /// How many of the elements before this one are selected.
  [[nodiscard]] std::uint64_t count_before(std::uint64_t element) const;
  /// The run that starts with the selected element of this rank.
  [[nodiscard]] Run run_at(std::uint64_t rank) const;

 private:
  struct Axis {
    std::uint64_t start, stride, count, block, extent;
    /// Of all later axes together: their elements, and how many of those are selected.
    std::uint64_t inner_extent = 1, inner_size = 1;
  };
  struct RankedRun : Run {
    std::uint64_t rank = 0;
  };

  explicit Selection(std::vector<Axis> axes) { take_axes(std::move(axes)); }
  void take_axes(std::vector<Axis> axes);
  void take_blocks(Id space, std::span<const std::size_t> shape);

  /// A regular selection has axes, and any other its runs.
  std::vector<Axis> axes_;
  std::vector<RankedRun> runs_;
  std::uint64_t size_ = 0;
  std::uint64_t period_ = 0;
  bool endless_ = false;
};

}  // namespace ringstream::hdf5
