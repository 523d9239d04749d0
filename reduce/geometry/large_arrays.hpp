#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "core/thread_pool.hpp"

namespace ringstream {

/// Maps fresh memory on all threads, in huge pages where it can. Page faults would otherwise take most of a plan's
/// time.
void map_pages(void* memory, std::size_t bytes, ThreadPool& pool);

template <typename T>
std::vector<T> large_vector(std::size_t size, ThreadPool& pool) {
  std::vector<T> values;
  values.reserve(size);
  map_pages(values.data(), size * sizeof(T), pool);
  values.resize(size);
  return values;
}

template <typename T>
std::unique_ptr<T[]> large_uninitialised_array(std::size_t size, ThreadPool& pool) {
  auto values = std::make_unique_for_overwrite<T[]>(size);
  map_pages(values.get(), size * sizeof(T), pool);
  return values;
}

/// Calls `body(first, end)` for bands of rows, in parallel.
void for_each_band(std::size_t rows, ThreadPool& pool, const std::function<void(std::size_t, std::size_t)>& body);

}  // namespace ringstream
