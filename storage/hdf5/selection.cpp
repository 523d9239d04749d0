#include "storage/hdf5/selection.hpp"

#include <hdf5.h>

#include <algorithm>
#include <array>
#include <limits>

#include "storage/hdf5/types.hpp"

namespace ringstream::hdf5 {
namespace {

constexpr std::uint64_t endless_repeats = std::uint64_t{1} << 32U;
constexpr std::size_t max_selection_runs = std::size_t{1} << 22U;

std::uint64_t selection_product(std::uint64_t left, std::uint64_t right) {
  std::uint64_t product = 0;
  if (__builtin_mul_overflow(left, right, &product)) throw Failure("a selection is impossibly large");
  return product;
}

}  // namespace

Selection::Selection(Id space, std::span<const std::size_t> shape) {
  const H5S_sel_type kind = check(H5Sget_select_type(space), "cannot read a selection");
  if (kind == H5S_SEL_NONE) return;
  std::vector<Axis> axes;
  if (kind == H5S_SEL_ALL) {
    for (const std::size_t extent : shape) axes.push_back({0, 1, extent, 1, extent});
    if (axes.empty()) axes.push_back({0, 1, 1, 1, 1});
    take_axes(std::move(axes));
    return;
  }
  if (const int rank = H5Sget_simple_extent_ndims(space); shape.empty() || rank != static_cast<int>(shape.size())) {
    throw Failure("a selection has {} dimensions, but its dataset is {}", rank, shape_text(shape));
  }
  if (H5Sis_regular_hyperslab(space) <= 0) {
    take_blocks(space, shape);
    return;
  }
  std::array<hsize_t, H5S_MAX_RANK> start{}, stride{}, count{}, block{};
  check(H5Sget_regular_hyperslab(space, start.data(), stride.data(), count.data(), block.data()),
        "cannot read a selection");
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    axes.push_back({start[axis], stride[axis], count[axis], block[axis], shape[axis]});
  }
  take_axes(std::move(axes));
}

void Selection::take_axes(std::vector<Axis> axes) {
  std::uint64_t extent = 1;
  size_ = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    const bool first = std::next(axis) == axes.rend();
    if (axis->block == H5S_UNLIMITED) *axis = {axis->start, 1, H5S_UNLIMITED, 1, axis->extent};
    if (axis->count == 1) axis->stride = axis->block;
    if (axis->count == 0 || axis->block == 0 || axis->stride < axis->block) {
      size_ = 0;
      return;
    }
    period_ = selection_product(axis->block, size_);
    if (axis->count == H5S_UNLIMITED) {
      endless_ = first;
      const std::uint64_t room = axis->extent - std::min(axis->start, axis->extent);
      axis->count =
          first ? std::max<std::uint64_t>(endless_repeats / axis->stride, 1) : (room + axis->stride - 1) / axis->stride;
    }
    if (!first && axis->start + selection_product(axis->count - 1, axis->stride) + axis->block > axis->extent) {
      throw Failure("a selection reaches beyond the {} elements of its dataset in one dimension", axis->extent);
    }
    if (axis->stride == axis->block) {
      axis->stride = axis->block = selection_product(axis->block, std::exchange(axis->count, 1));
    }
    axis->inner_extent = std::exchange(extent, selection_product(extent, axis->extent));
    axis->inner_size = std::exchange(size_, selection_product(size_, selection_product(axis->count, axis->block)));
  }
  axes_ = std::move(axes);
}

void Selection::take_blocks(Id space, std::span<const std::size_t> shape) {
  const auto blocks = static_cast<std::size_t>(check(H5Sget_select_hyper_nblocks(space), "cannot read a selection"));
  if (blocks > max_selection_runs) throw Failure("a selection has {} blocks, too many to follow", blocks);
  std::vector<hsize_t> corners(2 * shape.size() * blocks);
  check(H5Sget_select_hyper_blocklist(space, 0, blocks, corners.data()), "cannot read a selection");
  for (std::size_t at = 0; at < corners.size(); at += 2 * shape.size()) {
    std::vector<Axis> axes;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const std::uint64_t low = corners[at + axis];
      axes.push_back({low, 1, 1, corners[at + shape.size() + axis] - low + 1, shape[axis]});
    }
    const Selection box(std::move(axes));
    for (std::uint64_t rank = 0; rank < box.size(); rank += runs_.back().count) {
      if (runs_.size() == max_selection_runs) throw Failure("a selection is too scattered to follow");
      runs_.push_back({box.run_at(rank)});
    }
  }
  std::sort(runs_.begin(), runs_.end(), [](const Run& left, const Run& right) { return left.start < right.start; });
  for (RankedRun& run : runs_) run.rank = std::exchange(size_, size_ + run.count);
}

Run Selection::span() const {
  if (size_ == 0) return {};
  const std::uint64_t first = run_at(0).start;
  return {first, (endless_ ? std::numeric_limits<std::uint64_t>::max() : run_at(size_ - 1).start + 1) - first};
}

std::uint64_t Selection::count_before(std::uint64_t element) const {
  if (axes_.empty()) {
    const auto after =
        std::partition_point(runs_.begin(), runs_.end(), [&](const Run& run) { return run.start < element; });
    if (after == runs_.begin()) return 0;
    return std::prev(after)->rank + std::min(std::prev(after)->count, element - std::prev(after)->start);
  }
  std::uint64_t before = 0;
  for (const Axis& axis : axes_) {
    const std::uint64_t index = element / axis.inner_extent;
    element %= axis.inner_extent;
    if (index < axis.start) break;
    const std::uint64_t repeat = (index - axis.start) / axis.stride;
    const std::uint64_t within = (index - axis.start) % axis.stride;
    if (repeat >= axis.count) return before + axis.count * axis.block * axis.inner_size;
    before += (repeat * axis.block + std::min(within, axis.block)) * axis.inner_size;
    if (within >= axis.block) break;
  }
  return before;
}

Run Selection::run_at(std::uint64_t rank) const {
  if (axes_.empty()) {
    const RankedRun& run = *std::prev(
        std::partition_point(runs_.begin(), runs_.end(), [&](const RankedRun& other) { return other.rank <= rank; }));
    return {run.start + (rank - run.rank), run.count - (rank - run.rank)};
  }
  Run run;
  for (const Axis& axis : axes_) {
    const std::uint64_t index = rank / axis.inner_size;
    rank %= axis.inner_size;
    run.start += (axis.start + index / axis.block * axis.stride + index % axis.block) * axis.inner_extent;
    // From here on everything is selected, so the run lasts to the end of this axis' block.
    if (axis.inner_size == axis.inner_extent) {
      return {run.start + rank, (axis.block - index % axis.block) * axis.inner_size - rank};
    }
  }
  return run;
}

}  // namespace ringstream::hdf5
