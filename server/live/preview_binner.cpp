#include "server/live/preview_binner.hpp"

#include <algorithm>
#include <numeric>

namespace ringstream::live {
namespace {

constexpr std::size_t squares_along(std::size_t pixels, std::size_t factor) { return (pixels + factor - 1) / factor; }

std::shared_ptr<const SparseMatrix> matrix_of_squares(Shape frame, Shape picture, std::size_t factor) {
  auto matrix = std::make_shared<SparseMatrix>(SparseMatrix{.bins = picture.pixels(),
                                                            .first = std::vector<std::uint32_t>(frame.pixels() + 1),
                                                            .weight = std::vector<float>(frame.pixels(), 1)});
  std::iota(matrix->first.begin(), matrix->first.end(), 0U);
  matrix->bin.reserve(frame.pixels());
  for (std::size_t row = 0; row < frame.rows; ++row) {
    for (std::size_t column = 0; column < frame.columns; ++column) {
      matrix->bin.push_back(static_cast<std::uint32_t>(row / factor * picture.columns + column / factor));
    }
  }
  return matrix;
}

Image<std::uint8_t> masked_shares(const Mask& mask, const SparseMatrix& squares, Shape picture) {
  std::vector<std::uint64_t> pixels(squares.bins);
  std::vector<std::uint64_t> masked(squares.bins);
  for (std::size_t pixel = 0; pixel < mask.values.size(); ++pixel) {
    ++pixels[squares.bin[pixel]];
    masked[squares.bin[pixel]] += mask.values[pixel] != 0 ? 1 : 0;
  }
  Image<std::uint8_t> shares(picture);
  for (std::size_t bin = 0; bin < squares.bins; ++bin) {
    shares.values[bin] = static_cast<std::uint8_t>(squares_along(255 * masked[bin], pixels[bin]));
  }
  return shares;
}

}  // namespace

void PreviewBinner::follow(const std::shared_ptr<const Plan>& reducing) {
  if (followed_.lock() == reducing) return;
  if (!plan_ || plan_->mask != reducing->mask) {
    const Shape frame = reducing->shape;
    factor_ = squares_along(std::max(frame.rows, frame.columns), longest_side);
    const Shape picture{.rows = squares_along(frame.rows, factor_), .columns = squares_along(frame.columns, factor_)};
    const auto matrix = plan_ && plan_->shape == frame ? plan_->integrations.front().matrix
                                                       : matrix_of_squares(frame, picture, factor_);
    masked_ = masked_shares(reducing->mask, *matrix, picture);
    plan_ = std::make_shared<const Plan>(
        Plan{.shape = frame, .mask = reducing->mask, .integrations = {Integration{.matrix = matrix}}});
  }
  followed_ = reducing;
}

std::optional<Buffer> PreviewBinner::bin(const NewestFrame& frame) {
  follow(frame.recipe->plans().front().plan);
  const BatchResult result = worker_->reduce(plan_, frame.batch, Memory::host);
  if (result.faults.front() != ChunkFault::none) return std::nullopt;
  return result.integrations.front().intensity;
}

}  // namespace ringstream::live
