#include "pipeline/stages/planner.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>

#include "core/errors.hpp"
#include "core/log.hpp"
#include "core/stop_scope.hpp"
#include "products/products.hpp"
#include "reduce/engine/valid_values.hpp"
#include "reduce/recipe/header_checks.hpp"

namespace ringstream::stages {
namespace {

/// A header or a few bytes are no reason to allocate for a shape beyond any detector's.
constexpr std::size_t plausible_pixels = 20'000'000;

Shape recipe_shape(const Recipe& recipe) { return recipe.plans().front().plan->shape; }

/// Bounds the memory of a batch's results, several of which may wait for a slow sink.
std::size_t frames_that_fit(const Recipe& recipe, const Engine& engine) {
  // A card needs long copies to keep the bus full.
  const std::size_t most_bins_in_a_batch = std::size_t{engine.memory() == Memory::device ? 6U : 3U} << 20U;
  std::size_t bins = 1;
  for (const ChannelPlan& channel : recipe.plans()) {
    for (const Integration& integration : channel.plan->integrations) bins += integration.matrix->bins;
  }
  // Engines work on eight frames at a time.
  const std::size_t frames = most_bins_in_a_batch / bins;
  return frames < 8 ? std::max<std::size_t>(frames, 1) : frames / 8 * 8;
}

/// The number of `channels` if that of the recipe's `plan` is not among them.
std::size_t channel_index(const std::vector<std::string>& channels, const Recipe& recipe, const ChannelPlan& plan) {
  if (plan.channel.empty() || (recipe.plans().size() == 1 && channels.front().empty())) return 0;
  return static_cast<std::size_t>(std::ranges::find(channels, plan.channel) - channels.begin());
}

std::optional<std::string> missing_channel(const std::vector<std::string>& channels, const Recipe& recipe) {
  for (const ChannelPlan& plan : recipe.plans()) {
    if (channel_index(channels, recipe, plan) < channels.size()) continue;
    return fmt::format("there is no channel '{}'; the image has '{}'", plan.channel, fmt::join(channels, "', '"));
  }
  return std::nullopt;
}

/// A plan takes memory in proportion to the shape, so a chunk must bear its shape out before one is made for it.
std::optional<Refusal> refuse_by_framing(const ChannelImage& image, bool calibrated_shape) {
  constexpr std::size_t greatest_lz4_ratio = 256;
  // zstd has no such bound, but an empty frame in blocks of the usual size stays below this.
  constexpr std::size_t plausible_ratio = 1024;
  std::vector<ChunkBlock> blocks;
  ChunkFault fault = find_blocks(image.format, image.chunk, blocks);
  if (fault == ChunkFault::none && image.format.codec != Codec::bitshuffle_zstd &&
      image.chunk.size() < image.format.frame_bytes() / greatest_lz4_ratio) {
    fault = ChunkFault::corrupt;
  }
  if (fault != ChunkFault::none) return Refusal{.reason = name_of(fault), .detail = std::string(describe(fault))};
  if (calibrated_shape || image.format.shape.pixels() <= plausible_pixels ||
      image.chunk.size() >= image.format.frame_bytes() / plausible_ratio) {
    return std::nullopt;
  }
  return Refusal{.reason = "too_large",
                 .detail = fmt::format("a chunk of {} bytes claims {}; over {} pixels that needs a calibration which "
                                       "states the shape",
                                       image.chunk.size(), to_string(image.format.shape), plausible_pixels)};
}

}  // namespace

Planner::Planner(std::shared_ptr<Engine> engine, std::shared_ptr<const ReductionRequest> request, std::size_t threads,
                 PipelineObserver& observer, std::function<bool()> engine_hangs)
    : engine_(std::move(engine)),
      observer_(observer),
      engine_hangs_(std::move(engine_hangs)),
      pool_(threads),
      request_(std::move(request)),
      threads_(threads) {}

void Planner::compile(const std::shared_ptr<const ReductionRequest>& request, Attempt& target, bool reusable,
                      ThreadPool& pool, bool engine_must_take_it) {
  target.meaning = pixel_meaning(*request, target.header);
  if (reusable && target.recipe && target.recipe->serves(target.header, target.frame)) return;
  const auto began = std::chrono::steady_clock::now();
  const auto recipe = compile_recipe(request, target.header, target.frame, pool, target.recipe.get());
  Batch first{.format = {.type = target.header.pixel_type.value_or(DataType::uint16)}, .meaning = target.meaning};
  apply_count_limits(*request, first);
  prepare_on_engine(recipe->plans(), first, engine_must_take_it);
  const PipelineObserver::Seconds took = std::chrono::steady_clock::now() - began;
  observer_.recipe_compiled(took);
  log::debug("built the plan for {} in {:.2f} s", to_string(target.frame), took.count());
  target.recipe = recipe;
}

void Planner::prepare_on_engine(std::span<const ChannelPlan> plans, const Batch& sample, bool engine_must_take_it) {
  try {
    for (const ChannelPlan& channel : plans) {
      if (engine_hangs_()) break;
      engine_->prepare(channel.plan,
                       is_pixel_type(sample.format.type) ? valid_values(sample).summed_as() : sample.format.type);
    }
  } catch (const Interrupted&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw InputError("the reductions' bins need more memory than there is: use fewer bins or reductions");
  } catch (const std::exception& error) {
    if (engine_must_take_it) throw;
    // The first batch meets the same failure, and goes to the CPU.
    log::warning("cannot prepare the plan on {}: {}", engine_->device(), error.what());
  }
}

void Planner::find_plans(FrameBatch& batch) {
  const auto began = std::chrono::steady_clock::now();
  try {
    PosePlans::Found found = std::exchange(batch.find_plans, nullptr)(pool_);
    if (found.is_new) {
      prepare_on_engine(found.plans, batch.channels.front(), false);
      observer_.recipe_compiled(std::chrono::steady_clock::now() - began);
    }
    batch.plans = std::move(found.plans);
  } catch (const std::exception& error) {
    batch.verdict = Refusal{.reason = "no_plan", .detail = fmt::format("at its pose, {}", error.what())};
  }
}

std::shared_ptr<const Recipe> Planner::newest_recipe() const {
  const std::scoped_lock lock(noting_);
  return newest_recipe_.lock();
}

std::optional<std::string> Planner::error() const {
  const std::scoped_lock lock(noting_);
  return newest_ && newest_->error ? newest_->error : channel_error_;
}

std::optional<Refusal> Planner::note_channels(const Frame& frame) {
  const std::scoped_lock lock(noting_);
  channels_.resize(frame.channels.size());
  std::ranges::transform(frame.channels, channels_.begin(), std::identity(), &ChannelImage::channel);
  channel_error_ = missing_channel(channels_, *recipe_);
  if (!channel_error_) return std::nullopt;
  return Refusal{.reason = "missing_channel", .detail = *channel_error_};
}

Planner::Attempt Planner::attempt(const SeriesHeader& header, Shape frame) {
  const std::scoped_lock lock(compiling_);
  Attempt made{header, frame, last_compiled_};
  try {
    compile(request_, made, last_compiled_config_ == config_, pool_, false);
  } catch (const std::exception& error) {
    const std::scoped_lock noting(noting_);
    newest_ = Attempt{.header = header, .frame = frame, .error = error.what()};
    throw;
  }
  last_compiled_ = made.recipe;
  last_compiled_config_ = config_;
  const std::scoped_lock noting(noting_);
  newest_recipe_ = made.recipe;
  return newest_.emplace(std::move(made));
}

void Planner::stage(StagedRequest& staged, bool must_fit_newest, bool engine_works) {
  std::optional<Attempt> target = [this] {
    const std::scoped_lock lock(noting_);
    return newest_;
  }();
  // A calibration that states its shape can be tried without any frames.
  std::optional<Attempt> on_its_own;
  if (const auto shape = expected_shape(*staged.request); shape && staged.request->geometry) {
    on_its_own = Attempt{.frame = *shape};
  }
  if (!target || (!must_fit_newest && on_its_own && on_its_own->frame != target->frame)) target = on_its_own;
  if (!target) return;
  if (staged.header) target->header = *staged.header;

  ThreadPool pool(threads_);
  try {
    compile(staged.request, *target, false, pool, engine_works);
  } catch (const InputError&) {
    // Frames that the running request cannot reduce either are no measure of a new one.
    if (!target->error) throw;
    target = on_its_own;
    if (!target) return;
    compile(staged.request, *target, false, pool, engine_works);
  }
  staged.recipe = target->recipe;
  const std::scoped_lock lock(noting_);
  // The same holds for their channels.
  if (!must_fit_newest || channels_.empty() || channel_error_) return;
  if (const auto error = missing_channel(channels_, *staged.recipe)) throw InputError("{}", *error);
}

void Planner::forget_recipe() {
  recipe_ = nullptr;
  largest_batch_ = 1;
  refused_shapes_.clear();
}

void Planner::begin(const SeriesStart& start) {
  series_ = start;
  {
    const std::scoped_lock lock(noting_);
    channels_.clear();
    channel_error_.reset();
  }
  forget_recipe();
  if (!start.header->shape || start.header->shape->pixels() > plausible_pixels) return;
  // A detector is armed well before its first frame, which then finds its recipe ready. Only frames settle the shape.
  try {
    prepare(*start.header, *start.header->shape);
  } catch (const std::exception& error) {
    log::debug("series {}: no plan for the header's shape: {}", start.id.series, error.what());
  }
}

void Planner::use(const StagedRequest& staged) {
  const std::scoped_lock lock(compiling_, noting_);
  request_ = staged.request;
  newest_recipe_ = staged.recipe;
  ++config_;
  if (channel_error_ && staged.recipe) channel_error_ = missing_channel(channels_, *staged.recipe);
  if (staged.header && staged.run == series_.id.run) series_.header = staged.header;
  if (staged.recipe) {
    last_compiled_ = staged.recipe;
    last_compiled_config_ = config_;
    const Shape shape = recipe_shape(*staged.recipe);
    const bool alike = newest_ && staged.recipe->serves(newest_->header, newest_->frame);
    if (alike) newest_ = Attempt{std::move(newest_->header), shape, staged.recipe};
    if (!alike && (!newest_ || newest_->frame != shape)) newest_ = Attempt{.frame = shape, .recipe = staged.recipe};
  }
  forget_recipe();
}

std::optional<Refusal> Planner::adopt_shape_of(const ChannelImage& image) {
  constexpr std::size_t refusals_kept = 16;
  const Shape shape = image.format.shape;
  if (auto refusal = refuse_by_framing(image, expected_shape(*request_) == shape)) return refusal;
  const auto known = std::ranges::find(refused_shapes_, shape, &std::pair<Shape, Refusal>::first);
  if (known != refused_shapes_.end()) return known->second;
  try {
    const Attempt made = attempt(*series_.header, shape);
    recipe_ = made.recipe;
    meaning_ = made.meaning;
  } catch (const std::exception& error) {
    if (refused_shapes_.size() == refusals_kept) refused_shapes_.pop_back();
    const bool misfit = expected_shape(*request_).value_or(shape) != shape;
    refused_shapes_.emplace_back(shape, Refusal{.reason = misfit ? "wrong_shape" : "no_plan", .detail = error.what()});
    return refused_shapes_.back().second;
  }
  largest_batch_ = std::clamp<std::size_t>(engine_->useful_batch(*recipe_->plans().front().plan), 1,
                                           frames_that_fit(*recipe_, *engine_));
  doubts_ = recipe_->doubts(*series_.header);
  if (auto warnings = recipe_->warnings(*series_.header, doubts_); warnings != last_warnings_) {
    for (const std::string& warning : warnings)
      log::warning("{} {}: {}", series_word(request_->detector), series_.id.series, warning);
    last_warnings_ = std::move(warnings);
  }
  return std::nullopt;
}

FrameBatch Planner::assign(std::span<const Frame> frames) {
  const Frame& sample = frames.front();
  const Shape shape = sample.channels.front().format.shape;
  // If the odd frame out was the first, the header tells that the later ones are right.
  if (!recipe_ || (shape != recipe_shape(*recipe_) && shape == series_.header->shape)) {
    if (auto refusal = adopt_shape_of(sample.channels.front())) return {.verdict = std::move(*refusal)};
  }
  if (auto refusal = note_channels(sample)) return {.verdict = std::move(*refusal)};

  FrameBatch planned{.id = series_.id, .recipe = recipe_, .config = config_, .doubts = doubts_};
  for (const ChannelPlan& channel : recipe_->plans()) {
    const std::size_t index = channel_index(channels_, *recipe_, channel);
    const FrameFormat& format = sample.channels[index].format;
    if (format.shape != channel.plan->shape) {
      return {.verdict = Refusal{.reason = "wrong_shape",
                                 .detail = fmt::format("the frame has {}; expected {} as in the rest of the series",
                                                       to_string(format.shape), to_string(channel.plan->shape))}};
    }
    if (!is_pixel_type(format.type)) {
      return {.verdict = Refusal{.reason = "unsupported",
                                 .detail = fmt::format("{} pixels cannot be reduced", name_of(format.type))}};
    }
    Batch& batch = planned.channels.emplace_back(
        Batch{.format = format, .saturation = series_.header->saturation, .meaning = meaning_});
    apply_count_limits(*request_, batch);
    batch.chunks.reserve(frames.size());
    for (const Frame& frame : frames) batch.chunks.push_back(frame.channels[index].chunk);
  }
  return planned;
}

}  // namespace ringstream::stages
