#include "pipeline/merging/merger.hpp"

#include <algorithm>

#include "core/thread_name.hpp"
#include "products/normalizing/normalize.hpp"

namespace ringstream {
namespace {

std::vector<std::shared_ptr<Sink>> with_first_sink(std::shared_ptr<Sink> first,
                                                   std::vector<std::shared_ptr<Sink>> sinks) {
  sinks.insert(sinks.begin(), std::move(first));
  return sinks;
}

/// Only the sums and why they are absent, and in memory of their own, so that a late detector does not hold the
/// engine's.
std::shared_ptr<const std::vector<Patterns>> copy_of_sums(std::span<const Patterns> shares) {
  auto copies = std::make_shared<std::vector<Patterns>>(shares.begin(), shares.end());
  for (Patterns& share : *copies) {
    std::erase_if(share.arrays, [](const Array& array) {
      return !array.name.starts_with("sum_") && array.name != unnormalized_array;
    });
    for (Array& array : share.arrays) array.data = Buffer::copy_of(Bytes(array.data.bytes()));
  }
  return copies;
}

/// Detectors tell of their lost frames late, so those that all have lost get their values at the series' end.
class MergedLostValues final : public BeamlineValues {
 public:
  explicit MergedLostValues(std::optional<JointSeries>& ending) : ending_(ending) {}

  void annotate_lost(std::uint64_t /*end*/, std::vector<UnreducedFrame>& frames) override {
    if (!ending_) return;
    for (auto& [number, frame] : ending_->take_lost()) frames.push_back({.info = std::move(frame)});
  }

 private:
  std::optional<JointSeries>& ending_;
};

}  // namespace

class Merger::Input final : public Sink {
 public:
  Input(Merger& merger, std::size_t detector) : merger_(merger), detector_(detector) {}

  void begin(const SeriesStart& start) override {
    id_ = start.id;
    unmerged_ = 0;
    std::unique_lock lock(merger_.mutex_);
    OpenSeries* const open = merger_.find(id_.run);
    if (open == nullptr) return;
    open->is_reached = true;
    const SeriesStart joint = open->series.start();
    const std::shared_ptr<std::once_flag> announced = open->announced;
    merger_.changed_.notify_one();
    lock.unlock();
    merger_.announce(joint, *announced);
  }

  void add_shares(std::span<const FrameInfo> frames, std::span<const Patterns> shares) override {
    std::size_t unmerged = frames.size();
    const auto sums = copy_of_sums(shares);
    merger_.change(id_.run,
                   [&](JointSeries& series) { unmerged = series.add_shares(detector_, frames, sums, Clock::now()); });
    unmerged_ += unmerged;
    merger_.unmerged_[detector_] += unmerged;
  }

  void add(std::span<const FrameInfo> frames, std::span<const Patterns> /*patterns*/) override {
    if (frames.empty()) return;
    advance(frames.back().number, {.received = frames.size(), .reduced = frames.size()});
    std::unique_lock lock(merger_.mutex_);
    merger_.has_room_.wait(lock, [this] { return !merger_.is_full(detector_); });
  }

  void lose(const LostFrame& frame) override {
    FrameCounts counts{.received = 1};
    ++(frame.kind == LostFrame::Kind::dropped ? counts.dropped : counts.rejected);
    advance(frame.number, counts);
  }

  void describe_lost(std::span<const FrameInfo> frames) override {
    merger_.change(id_.run, [&](JointSeries& series) { series.add_lost(detector_, frames); });
  }

  void end(SeriesEnd& end) override {
    merger_.change(id_.run, [&](JointSeries& series) {
      series.add_end(detector_, end);
      // Whoever feeds files says when an input is through.
      if (merger_.options_.wait) series.leave(detector_, Clock::now());
    });
    if (unmerged_ == 0) return;
    log::warning("{} {}: {} frames are in no merged row, since they came too late or their numbers are in doubt",
                 series_word(merger_.names_[detector_]), id_.series, unmerged_);
  }

 private:
  void advance(std::uint64_t frame, const FrameCounts& counts) {
    merger_.change(id_.run, [&](JointSeries& series) { series.advance(detector_, frame, counts, Clock::now()); });
  }

  Merger& merger_;
  const std::size_t detector_;
  RunId id_;
  std::uint64_t unmerged_ = 0;
};

/// The first of the merger's own sinks.
class Merger::Accounts final : public Sink {
 public:
  explicit Accounts(const std::optional<JointSeries>& ending) : ending_(ending) {}

  void end(SeriesEnd& end) override { ending_.value().describe(end); }

 private:
  const std::optional<JointSeries>& ending_;
};

Merger::Merger(std::vector<std::string> names, std::shared_ptr<const MergedRecipe> recipe, Options options,
               std::vector<std::shared_ptr<Sink>> sinks)
    : names_(std::move(names)),
      options_(std::move(options)),
      unmerged_(names_.size()),
      recipes_{{1, std::move(recipe)}},
      delivery_(with_first_sink(std::make_shared<Accounts>(ending_), std::move(sinks)),
                std::make_shared<MergedLostValues>(ending_), no_observer_, options_.buffer_bytes),
      thread_([this] { run(); }) {}

std::shared_ptr<Sink> Merger::input(std::size_t detector) { return std::make_shared<Input>(*this, detector); }

void Merger::open(SeriesStart start, const std::function<void(JointSeries&)>& fill) {
  const std::scoped_lock lock(mutex_);
  fill(open_.emplace_back(OpenSeries{JointSeries(std::move(start), names_, options_.wait)}).series);
  changed_.notify_one();
}

bool Merger::change(const std::string& run, const std::function<void(JointSeries&)>& change) {
  const std::scoped_lock lock(mutex_);
  OpenSeries* const open = find(run);
  if (open != nullptr) change(open->series);
  changed_.notify_one();
  return open != nullptr;
}

void Merger::reconfigure(std::shared_ptr<const MergedRecipe> recipe) {
  constexpr std::size_t recipes_kept = 16;
  const std::scoped_lock lock(mutex_);
  recipes_.emplace(recipes_.rbegin()->first + 1, std::move(recipe));
  if (recipes_.size() > recipes_kept) recipes_.erase(recipes_.begin());
}

void Merger::close() {
  std::unique_lock lock(mutex_);
  closing_ = true;
  changed_.notify_one();
  lock.unlock();
  thread_ = {};
}

void Merger::announce(const SeriesStart& start, std::once_flag& announced) const {
  if (options_.announce) std::call_once(announced, options_.announce, start);
}

Merger::OpenSeries* Merger::find(const std::string& name) {
  const auto found =
      std::ranges::find_if(open_, [&](const OpenSeries& open) { return open.series.start().id.run == name; });
  return found == open_.end() ? nullptr : &*found;
}

bool Merger::is_full(std::size_t detector) const {
  std::size_t bytes = 0;
  for (const OpenSeries& open : open_) bytes += open.series.waiting_bytes(detector);
  return bytes > options_.buffer_bytes;
}

bool Merger::must_make_room() const {
  constexpr std::size_t most_open_series = 1024;
  if (!options_.wait) return false;
  for (std::size_t detector = 0; detector < names_.size(); ++detector) {
    if (is_full(detector)) return true;
  }
  return open_.size() > most_open_series;
}

void Merger::run() {
  // Only the end of a wait is noticed this way. All else wakes the thread.
  constexpr std::chrono::milliseconds look_interval{20};
  name_this_thread("merge");
  std::unique_lock lock(mutex_);
  while (!open_.empty() || !closing_) {
    if (open_.empty()) {
      changed_.wait(lock);
    } else if (!step(lock)) {
      changed_.wait_for(lock, look_interval);
    }
  }
}

bool Merger::step(std::unique_lock<std::mutex>& lock) {
  OpenSeries& oldest = open_.front();
  JointSeries& series = oldest.series;
  const Clock::time_point now = Clock::now();
  const bool at_once = closing_ || must_make_room();
  std::optional<Clock::time_point> next_since;
  for (auto later = std::next(open_.begin()); later != open_.end() && !next_since; ++later) {
    next_since = later->series.active_since();
  }
  if (!has_begun_) {
    if (!oldest.is_reached && !at_once && !series.is_over(now, next_since)) return false;
    // Files that were never read, because the run was stopped, leave no trace.
    if (!oldest.is_reached && !options_.wait) {
      open_.pop_front();
      return true;
    }
    has_begun_ = true;
    SeriesStart start = series.start();
    const bool has_rows = !recipes_.rbegin()->second->request().reductions.empty();
    lock.unlock();
    announce(start, *oldest.announced);
    if (!has_rows) start.expected.reset();
    delivery_.add_event(start, false);
    lock.lock();
    return true;
  }
  const MergedRecipe& newest = *recipes_.rbegin()->second;
  const auto is_read = [&](std::size_t detector) { return newest.reads(detector); };
  JointSeries::MatchedFrames matched = series.take(is_read, now, at_once);
  if (!matched.frames.empty()) {
    deliver(std::move(matched), lock);
    return true;
  }
  if (!at_once && !series.is_over(now, next_since)) return false;
  series.compare_lengths(is_read);
  end_oldest(lock);
  return true;
}

void Merger::deliver(JointSeries::MatchedFrames matched, std::unique_lock<std::mutex>& lock) {
  const JointSeries& series = open_.front().series;
  const auto& [config, recipe] = *recipes_.lower_bound(matched.config);
  const std::size_t count = matched.frames.size();
  const auto batch = std::make_shared<stages::FrameBatch>(
      stages::FrameBatch{.id = series.start().id,
                         .recipe = recipe,
                         .config = config,
                         .doubts = series.doubts(),
                         .frames = std::move(matched.frames),
                         .arrivals = std::vector<Arrival>(count),
                         .verdict = BatchOutcome{.shares = std::move(matched.shares)}});
  has_room_.notify_all();
  lock.unlock();
  delivery_.add_batch(batch);
  lock.lock();
}

void Merger::end_oldest(std::unique_lock<std::mutex>& lock) {
  const std::uint64_t missing = ending_.emplace(std::move(open_.front().series)).missing();
  open_.pop_front();
  has_begun_ = false;
  lock.unlock();
  delivery_.add_event(Ending{.missing = missing}, false);
  lock.lock();
}

}  // namespace ringstream
