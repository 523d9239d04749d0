#include "reduce/engine/gather.hpp"

#include <algorithm>

#include "reduce/engine/gathered_pixel.hpp"

namespace ringstream {
namespace {

template <typename From>
void gather_row(const std::byte* row, std::ptrdiff_t stride, std::size_t columns, std::byte* output) {
  using To = Gathered<From>;
  if (std::is_same_v<From, To> && stride == sizeof(From)) {
    std::memcpy(output, row, columns * sizeof(To));
    return;
  }
  for (std::size_t column = 0; column < columns; ++column) {
    From value;
    std::memcpy(&value, row + static_cast<std::ptrdiff_t>(column) * stride, sizeof value);
    const auto converted = gathered_pixel<To>(value);
    std::memcpy(output + column * sizeof converted, &converted, sizeof converted);
  }
}

}  // namespace

void gather_on_host(const StridedFrames& frames, std::byte* output, ThreadPool& pool) {
  if (frames.shape.pixels() == 0) return;
  const auto gather = visit_type(frames.type, []<typename T>(T /*zero*/) { return &gather_row<T>; });
  const std::size_t row_bytes = frames.shape.columns * size_of(gathered_type(frames.type));
  const std::size_t rows = frames.count * frames.shape.rows;
  const std::size_t rows_per_task = (std::size_t{256} << 10U) / row_bytes + 1;
  pool.for_each((rows + rows_per_task - 1) / rows_per_task, [&](std::size_t task) {
    for (std::size_t row = task * rows_per_task; row < std::min(rows, (task + 1) * rows_per_task); ++row) {
      const std::ptrdiff_t offset = static_cast<std::ptrdiff_t>(row / frames.shape.rows) * frames.strides[0] +
                                    static_cast<std::ptrdiff_t>(row % frames.shape.rows) * frames.strides[1];
      gather(frames.data + offset, frames.strides[2], frames.shape.columns, output + row * row_bytes);
    }
  });
}

}  // namespace ringstream
