#include "pipeline/rows.hpp"

#include <algorithm>

namespace ringstream {
namespace {

std::size_t array_row_bytes(const Array& array) {
  std::size_t bytes = size_of(array.type);
  for (std::size_t dimension = 1; dimension < array.shape.size(); ++dimension) bytes *= array.shape[dimension];
  return bytes;
}

template <typename T>
std::vector<T> vector_rows(const std::vector<T>& all, std::size_t first, std::size_t count) {
  if (all.empty()) return {};
  const auto part = std::span(all).subspan(first, count);
  return {part.begin(), part.end()};
}

}  // namespace

std::size_t row_count(const Patterns& patterns) {
  const auto found = std::ranges::find_if(patterns.arrays, &Array::per_frame);
  return found == patterns.arrays.end() ? 0 : found->shape.front();
}

std::size_t row_bytes(const Patterns& patterns) {
  std::size_t bytes = 0;
  for (const Array& array : patterns.arrays) {
    if (array.per_frame()) bytes += array_row_bytes(array);
  }
  return bytes;
}

Patterns slice_rows(const Patterns& patterns, std::size_t first, std::size_t count) {
  Patterns part = patterns;
  for (Array& array : part.arrays) {
    if (!array.per_frame()) continue;
    const std::size_t row = array_row_bytes(array);
    array.data = array.data.slice(first * row, count * row);
    array.shape.front() = count;
  }
  return part;
}

BatchResult slice_rows(const BatchResult& result, std::size_t first, std::size_t count) {
  BatchResult part{.faults = vector_rows(result.faults, first, count),
                   .integrations = result.integrations,
                   .statistics = vector_rows(result.statistics, first, count)};
  for (IntegrationResult& arrays : part.integrations) {
    for (Buffer* array : {&arrays.intensity, &arrays.sigma, &arrays.signal, &arrays.normalization, &arrays.variance,
                          &arrays.minimum, &arrays.maximum}) {
      const std::size_t row = array->size() / result.faults.size();
      *array = array->slice(first * row, count * row);
    }
  }
  return part;
}

}  // namespace ringstream
