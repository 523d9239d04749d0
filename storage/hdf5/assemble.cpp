#include "storage/hdf5/assemble.hpp"

#include <algorithm>
#include <cstring>

namespace ringstream::hdf5 {
namespace {

/// The rows of a module or of a region lie close together in their source, and one read serves them all.
std::size_t count_neighbours(std::span<const Piece> pieces) {
  constexpr std::uint64_t largest_gap = 1U << 14U;
  constexpr std::uint64_t largest_read = 1U << 24U;
  std::size_t count = 1;
  for (; count < pieces.size(); ++count) {
    const Run& next = pieces[count].elements;
    const std::uint64_t end = pieces[count - 1].elements.end();
    if (pieces[count].dataset != pieces[0].dataset || next.start < end || next.start - end > largest_gap ||
        next.end() - pieces[0].elements.start > largest_read) {
      break;
    }
  }
  return count;
}

}  // namespace

void convert_to_double(DataType from, const std::byte* elements, std::size_t count, DataType /*to*/, std::byte* into) {
  visit_type(from, [&](auto element) {
    for (std::size_t index = 0; index < count; ++index) {
      std::memcpy(&element, elements + index * sizeof element, sizeof element);
      const auto value = static_cast<double>(element);
      std::memcpy(into + index * sizeof value, &value, sizeof value);
    }
  });
}

void assemble(std::span<const Piece> pieces, Unwritten unwritten, Conversion convert, DataType type,
              std::span<std::byte> into) {
  while (!pieces.empty()) {
    const auto group = pieces.first(count_neighbours(pieces));
    pieces = pieces.subspan(group.size());
    const Dataset& dataset = *group.front().dataset;
    const Run all{group.front().elements.start, group.back().elements.end() - group.front().elements.start};
    if (unwritten == Unwritten::is_missing) dataset.require_written(all);
    if (group.size() == 1 && dataset.type() == type) {
      dataset.read(all, &into[group.front().place * size_of(type)]);
      continue;
    }
    const Buffer stored = Buffer::allocate(all.count * size_of(dataset.type()));
    dataset.read(all, stored.data());
    for (const Piece& piece : group) {
      convert(dataset.type(), stored.data() + (piece.elements.start - all.start) * size_of(dataset.type()),
              piece.elements.count, type, &into[piece.place * size_of(type)]);
    }
  }
}

std::vector<Run> merge_runs(std::vector<Run> runs) {
  std::sort(runs.begin(), runs.end(), [](const Run& left, const Run& right) { return left.start < right.start; });
  std::vector<Run> merged;
  for (const Run& run : runs) {
    if (merged.empty() || run.start > merged.back().end()) {
      merged.push_back(run);
    } else {
      merged.back().count = std::max(merged.back().end(), run.end()) - merged.back().start;
    }
  }
  return merged;
}

std::vector<Run> places_of(std::span<const Piece> pieces) {
  std::vector<Run> runs;
  runs.reserve(pieces.size());
  for (const Piece& piece : pieces) runs.push_back({piece.place, piece.elements.count});
  return merge_runs(std::move(runs));
}

std::uint64_t total_count(std::span<const Run> runs) {
  std::uint64_t total = 0;
  for (const Run& run : runs) total += run.count;
  return total;
}

}  // namespace ringstream::hdf5
