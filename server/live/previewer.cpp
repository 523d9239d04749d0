#include "server/live/previewer.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <numeric>

#include "core/thread_name.hpp"
#include "reduce/engine/spots.hpp"

namespace ringstream::live {
namespace {

constexpr std::size_t longest_preview_side = 560;
constexpr std::chrono::milliseconds preview_interval{100};
/// After this long without a page, the preview's plan is given up: for a large detector it is hundreds of megabytes.
constexpr std::chrono::seconds preview_kept_for{60};
/// A picture is followed by a rest this many times as long as it took, so the device is left to the reduction.
constexpr int preview_rest_ratio = 9;
constexpr std::chrono::seconds longest_preview_rest{2};
/// No calibration vouches for the shape of a frame that is not reduced, and the plan grows with it.
constexpr std::size_t most_unreduced_pixels = 20'000'000;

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

/// So that a page which outlasts the service never gets the pixels of another frame.
std::uint64_t first_picture_id() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return static_cast<std::uint64_t>(std::chrono::duration_cast<std::chrono::milliseconds>(now).count());
}

}  // namespace

Previewer::Previewer(std::shared_ptr<Engine> engine, prometheus::Registry& registry)
    : engine_(std::move(engine)),
      made_(add_counter(registry, "live_previews_total", "Frames binned for the live view's picture of the detector")),
      last_id_(first_picture_id()),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Previewer::preview(const NewestFrame& frame) {
  std::optional<Offered> offered(Offered{.frame = frame});
  const std::scoped_lock lock(mutex_);
  if (frame.recipe->provenance().motion) {
    if (unplaced_.size() == 2) unplaced_.pop_back();
    unplaced_.push_back(std::move(offered->frame));
    return;
  }
  unplaced_.clear();
  if (frame.id.run == run_) offered->header = header_;
  newest_.swap(offered);
  newest_is_drawn_ = false;
}

void Previewer::begin(const SeriesStart& start) {
  const std::scoped_lock lock(mutex_);
  // Of the series that has ended, none can come any more.
  std::erase_if(unplaced_, [this](const NewestFrame& frame) { return frame.id.run == run_; });
  run_ = start.id.run;
  header_ = start.header;
  if (newest_ && newest_->frame.id.run == run_) newest_->header = header_;
}

void Previewer::add(std::span<const FrameInfo> frames, std::span<const Patterns> /*patterns*/) {
  const std::scoped_lock lock(mutex_);
  if (frames.empty()) return;
  take_placed(frames.back().number);
  if (!newest_ || newest_->info || newest_->frame.id.run != run_) return;
  const auto info = std::ranges::find(frames, newest_->frame.number, &FrameInfo::number);
  if (info != frames.end()) newest_->info = *info;
}

void Previewer::lose(const LostFrame& frame) {
  const std::scoped_lock lock(mutex_);
  take_placed(frame.number);
}

void Previewer::take_placed(std::uint64_t number) {
  while (!unplaced_.empty() && unplaced_.front().id.run == run_ && unplaced_.front().number <= number) {
    newest_ = Offered{.frame = std::move(unplaced_.front()), .header = header_};
    newest_is_drawn_ = false;
    unplaced_.erase(unplaced_.begin());
  }
}

void Previewer::take_arrived(const DetectorState& state) {
  // With a recipe, it may have been refused before a calibration came.
  const bool nothing_to_show = state.recipe && !newest_ && unplaced_.empty();
  if (!state.arrived || (!state.refuses_frames && !nothing_to_show)) return;
  const auto& [id, header, frame] = *state.arrived;
  if (newest_ && newest_->frame.id.run == id.run && newest_->frame.number >= frame.info.number) return;
  const ChannelImage& image = frame.channels.front();
  const std::size_t pixels = image.format.shape.pixels();
  if (!is_pixel_type(image.format.type) || pixels == 0 || pixels > most_unreduced_pixels) return;
  newest_ = Offered{.frame = {.id = id,
                              .number = frame.info.number,
                              .batch = {.format = image.format, .chunks = {image.chunk}},
                              .storage = {frame.storage, image.joined}},
                    .header = header};
  newest_is_drawn_ = false;
}

FeedMessage Previewer::take(std::uint64_t& version) {
  if (!state_) return nullptr;
  std::optional<DetectorState> state = state_();
  const std::scoped_lock lock(mutex_);
  last_asked_ = Clock::now();
  take_arrived(*state);
  const bool is_current =
      newest_is_drawn_ && drawn_request_.lock() == state->request && drawn_recipe_.lock() == state->recipe;
  if (newest_ && newest_->header && !is_current) {
    wanted_.swap(state);
    asked_.notify_one();
  }
  if (std::exchange(version, version_) == version_) return nullptr;
  return picture_;
}

std::optional<Previewer::Offered> Previewer::newest() {
  if (!state_) return std::nullopt;
  const DetectorState state = state_();
  const std::scoped_lock lock(mutex_);
  take_arrived(state);
  return newest_;
}

HttpResponse Previewer::answer(const HttpRequest& request) {
  return state_ ? reader_.answer(request, state_()) : error_response(404, "these results have no frames of their own");
}

void Previewer::forget_if_forsaken(std::unique_lock<std::mutex>& lock) {
  const bool forsaken = Clock::now() - last_asked_ > preview_kept_for;
  if (forsaken) {
    // A picture of long ago must not greet the next page.
    picture_ = {};
    newest_is_drawn_ = false;
  }
  lock.unlock();
  if (forsaken) binning_ = {};
  pictures_.forget_unused(forsaken ? 0 : last_id_);
  reader_.forget();
  lock.lock();
}

void Previewer::run(const std::stop_token& stop) {
  name_this_thread("preview");
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    if (!asked_.wait_for(lock, stop, preview_kept_for, [this] { return wanted_.has_value(); })) {
      forget_if_forsaken(lock);
      continue;
    }
    std::optional<DetectorState> state = std::exchange(wanted_, std::nullopt);
    if (!newest_->header) continue;
    std::optional<Offered> offered = newest_;
    newest_is_drawn_ = true;
    drawn_request_ = state->request;
    drawn_recipe_ = state->recipe;
    lock.unlock();
    const auto began = Clock::now();
    const FeedMessage picture = draw(*offered, *state);
    offered.reset();
    state.reset();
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

void Previewer::follow(const Picture& picture, const Recipe* recipe) {
  std::shared_ptr<const Plan>& plan = binning_.plan;
  // The spots are found once more, since the newest results are seldom those of the frame that is shown.
  decltype(Plan::spot_searches) searches;
  if (recipe != nullptr) searches = recipe->plans().front().plan->spot_searches;
  if (searches.size() > 1) searches.resize(1);
  const bool same_mask = std::exchange(binning_.followed, picture.mask).lock() == picture.mask;
  if (plan && plan->spot_searches == searches && (same_mask || plan->mask == *picture.mask)) return;
  const Shape frame = picture.batch.format.shape;
  const std::size_t factor = squares_along(std::max(frame.rows, frame.columns), longest_preview_side);
  binning_.whole = {.size = frame, .factor = factor};
  const auto matrix = plan && plan->shape == frame ? plan->integrations.front().matrix
                                                   : matrix_of_squares(frame, binning_.whole.squares(), factor);
  binning_.masked = masked_shares(*picture.mask, binning_.whole);
  plan = std::make_shared<const Plan>(Plan{.shape = frame,
                                           .mask = *picture.mask,
                                           .integrations = {Integration{.matrix = matrix}},
                                           .spot_searches = searches});
}

FeedMessage Previewer::draw(const Offered& offered, const DetectorState& state) {
  const NewestFrame& frame = offered.frame;
  try {
    std::vector<ChunkBlock> blocks;
    if (find_blocks(frame.batch.format, frame.batch.chunks.front(), blocks) != ChunkFault::none) return nullptr;
    // A copy, since the frame's own memory is lent by a pool or a relay, and a page may hold it for long.
    Picture picture{.id = last_id_ + 1,
                    .run = frame.id,
                    .number = frame.number,
                    .header = offered.header,
                    .values = offered.info ? offered.info->values : NamedNumbers(),
                    .batch = frame.batch,
                    .chunk = Buffer::copy_of(frame.batch.chunks.front()),
                    .own_recipe = frame.recipe};
    const std::shared_ptr<const Recipe> recipe = pictures_.apply_settings(picture, state);
    if (!binning_.worker) binning_.worker = engine_->make_worker();
    follow(picture, recipe.get());
    const BatchResult result = binning_.worker->reduce(binning_.plan, picture.batch, Memory::host);
    if (result.faults.front() != ChunkFault::none) return nullptr;
    picture.batch.chunks = {picture.chunk.bytes()};

    const std::vector shape{binning_.masked.shape.rows, binning_.masked.shape.columns};
    std::vector arrays{
        Array{.name = "counts", .type = DataType::float32, .shape = shape, .data = result.integrations[0].intensity},
        array_of("masked", binning_.masked.values, shape)};
    nlohmann::json header{{"spot_count", nullptr}};
    if (!result.spots.empty()) {
      const FrameSpots& spots = *result.spots.front().front();
      std::vector<float> places;
      for (const Spot& spot : spots.listed) places.insert(places.end(), {spot.row, spot.column});
      arrays.push_back(array_of("spots", places, {spots.listed.size(), 2}));
      header["spot_count"] = spots.count;
    }
    FeedMessage message = encode_picture("preview", picture, binning_.whole, std::move(header), std::move(arrays));
    pictures_.keep(std::make_shared<const Picture>(std::move(picture)));
    ++last_id_;
    made_.Increment();
    return message;
  } catch (const std::exception& error) {
    binning_ = {};
    failure_log_.write(log::Level::warning, fmt::format("no preview of frame {}: {}", frame.number, error.what()));
    return nullptr;
  }
}

}  // namespace ringstream::live
