#include "server/live/previewer.hpp"

#include <algorithm>
#include <numeric>

#include "core/thread_name.hpp"

namespace ringstream::live {
namespace {

constexpr std::size_t longest_preview_side = 560;
constexpr std::chrono::milliseconds preview_interval{100};
/// After this long without a page, the preview's plan is given up: for a large detector it is hundreds of megabytes.
constexpr std::chrono::seconds preview_kept_for{60};
/// A picture is followed by a rest this many times as long as it took, so the device is left to the reduction.
constexpr int preview_rest_ratio = 9;
constexpr std::chrono::seconds longest_preview_rest{2};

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

Previewer::Previewer(std::shared_ptr<Engine> engine, prometheus::Registry& registry)
    : engine_(std::move(engine)),
      made_(add_counter(registry, "live_previews_total", "Frames binned for the live view's picture of the detector")),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Previewer::preview(const NewestFrame& frame) {
  std::optional<NewestFrame> offered(frame);
  const std::scoped_lock lock(mutex_);
  unshown_.swap(offered);
}

FeedMessage Previewer::take(std::uint64_t& version) {
  const std::scoped_lock lock(mutex_);
  last_asked_ = Clock::now();
  if (unshown_ && !wanted_) {
    wanted_ = true;
    asked_.notify_one();
  }
  if (std::exchange(version, version_) == version_) return nullptr;
  return picture_;
}

void Previewer::run(const std::stop_token& stop) {
  name_this_thread("preview");
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    if (!asked_.wait_for(lock, stop, preview_kept_for, [this] { return wanted_; })) {
      const bool forsaken = Clock::now() - last_asked_ > preview_kept_for;
      // A picture of long ago must not greet the next page.
      if (forsaken && unshown_) picture_ = {};
      lock.unlock();
      if (forsaken) binning_ = {};
      lock.lock();
      continue;
    }
    std::optional<NewestFrame> frame = std::exchange(unshown_, std::nullopt);
    wanted_ = false;
    lock.unlock();
    const auto began = Clock::now();
    const FeedMessage picture = frame ? draw(*frame) : nullptr;
    frame.reset();
    const auto rest = std::min<Clock::duration>((Clock::now() - began) * preview_rest_ratio, longest_preview_rest);
    const auto next = std::max(began + preview_interval, Clock::now() + rest);
    lock.lock();
    if (picture) {
      picture_ = picture;
      ++version_;
    }
    asked_.wait_until(lock, stop, next, [] { return false; });
  }
}

void Previewer::follow(const std::shared_ptr<const Plan>& reducing) {
  if (std::exchange(binning_.followed, reducing).lock() == reducing) return;
  std::shared_ptr<const Plan>& plan = binning_.plan;
  // The spots are found once more, since the newest results are seldom those of the frame that is shown.
  auto searches = reducing->spot_searches;
  if (searches.size() > 1) searches.resize(1);
  if (plan && plan->mask == reducing->mask && plan->spot_searches == searches) return;
  const Shape frame = reducing->shape;
  const std::size_t factor = binning_.factor = squares_along(std::max(frame.rows, frame.columns), longest_preview_side);
  const Shape picture{.rows = squares_along(frame.rows, factor), .columns = squares_along(frame.columns, factor)};
  const auto matrix =
      plan && plan->shape == frame ? plan->integrations.front().matrix : matrix_of_squares(frame, picture, factor);
  binning_.masked = masked_shares(reducing->mask, *matrix, picture);
  plan = std::make_shared<const Plan>(Plan{.shape = frame,
                                           .mask = reducing->mask,
                                           .integrations = {Integration{.matrix = matrix}},
                                           .spot_searches = searches});
}

FeedMessage Previewer::draw(const NewestFrame& frame) {
  try {
    if (!binning_.worker) binning_.worker = engine_->make_worker();
    follow(frame.recipe->plans().front().plan);
    const BatchResult result = binning_.worker->reduce(binning_.plan, frame.batch, Memory::host);
    if (result.faults.front() != ChunkFault::none) return nullptr;
    made_.Increment();
    return encode_preview(frame, binning_.factor, result.integrations.front().intensity, binning_.masked,
                          result.spots.empty() ? nullptr : result.spots.front().front().get());
  } catch (const std::exception& error) {
    binning_ = {};
    failure_log_.write(log::Level::warning, fmt::format("no preview of frame {}: {}", frame.number, error.what()));
    return nullptr;
  }
}

}  // namespace ringstream::live
