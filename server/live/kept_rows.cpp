#include "server/live/kept_rows.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <ranges>

#include "core/spot_arrays.hpp"
#include "products/rows.hpp"
#include "reduce/motion/motion.hpp"

namespace ringstream::live {
namespace {

/// An event may show in the waterfall in one frame, and in a trend in another.
constexpr std::ptrdiff_t telling_per_row = 3;

/// Of the raw sums, a background needs only the weights.
bool is_worth_keeping(const Array& array) {
  return !is_of_spots(array) && array.name != "sum_signal" && array.name != "sum_variance";
}

std::size_t bytes_of_one_row(const Array& array) {
  return std::accumulate(array.shape.begin() + 1, array.shape.end(), size_of(array.type), std::multiplies());
}

/// The first and the last frame of each row. Empty if the rows do not say.
std::pair<std::span<const std::uint64_t>, std::span<const std::uint64_t>> frames_of_rows(const Patterns& patterns) {
  const auto numbers = [&](std::string_view name) {
    const Array* const array = find_array(patterns, name);
    const bool fits =
        array != nullptr && array->type == DataType::uint64 && array->per_frame() && array->dims.size() == 1;
    return fits ? array->data.as<const std::uint64_t>() : std::span<const std::uint64_t>();
  };
  const auto firsts = numbers("frame");
  const auto lasts = numbers("last_frame");
  return {firsts, lasts.empty() ? firsts : lasts};
}

bool is_same_column(const Array& kept, const Array& array) {
  if (kept.name != array.name || kept.type != array.type || kept.unit != array.unit || kept.dims != array.dims) {
    return false;
  }
  if (array.per_frame()) return std::ranges::equal(std::span(kept.shape).subspan(1), std::span(array.shape).subspan(1));
  return kept.shape == array.shape && (kept.data.data() == array.data.data() || array.data.empty() ||
                                       std::memcmp(kept.data.data(), array.data.data(), array.data.size()) == 0);
}

bool can_follow(const KeptBlock& block, const Patterns& patterns) {
  const Patterns& kept = block.memory->rows.patterns;
  return kept.id.run == patterns.id.run && kept.config == patterns.config && kept.doubts == patterns.doubts &&
         kept.labels == patterns.labels &&
         std::ranges::equal(kept.arrays, patterns.arrays | std::views::filter(is_worth_keeping), is_same_column);
}

/// With room for `rows` like those. Axes are shared, and counted unless the block `before` has them too.
KeptBlock empty_block(NewestRow like, std::shared_ptr<const RowOrigin> origin, std::size_t rows,
                      const KeptBlock* before) {
  std::erase_if(like.patterns.arrays, std::not_fn(is_worth_keeping));
  // The names, shapes and owners, which outweigh the numbers in a series of one frame.
  std::size_t bytes = sizeof(KeptBlock::Memory) + 2 * sizeof(Array) * like.patterns.arrays.size();
  for (Array& array : like.patterns.arrays) {
    const Array* const earlier = before != nullptr ? find_array(before->memory->rows.patterns, array.name) : nullptr;
    if (array.per_frame()) {
      array.shape.front() = rows;
      array.data = Buffer::allocate(rows * bytes_of_one_row(array));
    } else if (earlier != nullptr && is_same_column(*earlier, array)) {
      array.data = earlier->data;
      continue;
    }
    bytes += array.data.size();
  }
  return {.memory =
              std::make_shared<const KeptBlock::Memory>(KeptBlock::Memory{std::move(like), std::move(origin), bytes})};
}

/// Returns how many of the rows from `from` on it had room for.
std::size_t append_rows(KeptBlock& block, const Patterns& patterns, std::size_t from) {
  const Patterns& kept = block.memory->rows.patterns;
  const std::size_t count = std::min(row_count(patterns) - from, row_count(kept) - block.count);
  auto into = kept.arrays.begin();
  for (const Array& array : patterns.arrays | std::views::filter(is_worth_keeping)) {
    const Buffer& data = (into++)->data;
    const std::size_t bytes = array.per_frame() ? bytes_of_one_row(array) : 0;
    if (bytes > 0) std::memcpy(data.data() + block.count * bytes, array.data.data() + from * bytes, count * bytes);
  }
  const auto [firsts, lasts] = frames_of_rows(patterns);
  block.first = std::min(block.first, std::ranges::min(firsts.subspan(from, count)));
  block.last = std::max(block.last, std::ranges::max(lasts.subspan(from, count)));
  block.count += count;
  return count;
}

}  // namespace

std::shared_ptr<const RowOrigin> RowOrigin::of(OutputDescription output, std::string settings_json) {
  // That would keep a plan alive, or a file open.
  output.bin_weights = nullptr;
  return std::make_shared<const RowOrigin>(RowOrigin{std::move(output), std::move(settings_json)});
}

std::optional<double> own_wavelength_or(const Patterns& patterns, std::optional<double> usual) {
  const Array* const own = find_array(patterns, pose_wavelength_array);
  return own != nullptr && own->type == DataType::float64 ? own->data.as<const double>().front() : usual;
}

void KeptBlock::read(const FrameStretch& frames, const Results::TakeRows& take) const {
  const auto [firsts, lasts] = frames_of_rows(memory->rows.patterns);
  for (std::size_t row = 0; row < count; ++row) {
    const std::size_t begin = row;
    while (row < count && firsts[row] <= frames.last && lasts[row] >= frames.first) ++row;
    if (row == begin) continue;
    NewestRow rows{.patterns = slice_rows(memory->rows.patterns, begin, row - begin)};
    rows.wavelength = own_wavelength_or(rows.patterns, memory->rows.wavelength);
    take(rows);
  }
}

std::size_t KeptRows::rows_allowed(const Patterns& patterns) {
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;
  // About a hundredth of a core. Cakes at 2 kHz would take more than a whole one.
  constexpr double bytes_per_second = 32e6;
  const auto is_image = [](const Array& array) { return array.per_frame() && array.dims.size() > 2; };
  if (std::ranges::none_of(patterns.arrays, is_image)) return row_count(patterns);
  const Clock::time_point now = Clock::now();
  busy_until_ = std::max(busy_until_, now - std::chrono::seconds(1));
  if (busy_until_ > now) return 0;
  const Seconds each(static_cast<double>(row_bytes(patterns)) / bytes_per_second);
  const std::size_t rows = std::min(row_count(patterns), 1 + static_cast<std::size_t>((now - busy_until_) / each));
  busy_until_ += std::chrono::duration_cast<Clock::duration>(each * rows);
  return rows;
}

void KeptRows::add(const Patterns& patterns, std::optional<double> wavelength,
                   const std::shared_ptr<const RowOrigin>& origin, std::size_t block_bytes) {
  const auto [firsts, lasts] = frames_of_rows(patterns);
  if (firsts.empty()) return;
  if (patterns.id.run != run_) {
    run_ = patterns.id.run;
    reached_ = 0;
    skipped_ = false;
  }
  std::size_t from = firsts.size() - rows_allowed(patterns);
  skipped_ = skipped_ || from > 0;
  const bool follows =
      !skipped_ && !recent_.empty() && recent_.back().memory->origin == origin && can_follow(recent_.back(), patterns);
  if (follows && recent_.back().count < row_count(recent_.back().memory->rows.patterns)) {
    from += append_rows(recent_.back(), patterns, from);
  }
  while (from < firsts.size()) {
    // They grow, so that a short series wastes no room.
    const std::size_t wanted = std::max(firsts.size() - from, follows ? 2 * recent_.back().count : 0);
    const std::size_t rows = std::clamp<std::size_t>(block_bytes / row_bytes(patterns), 1, wanted);
    recent_.push_back(empty_block({patterns, wavelength}, origin, rows, recent_.empty() ? nullptr : &recent_.back()));
    recent_bytes_ += recent_.back().memory->bytes;
    recent_.back().follows_from = from > 0 ? lasts[from - 1] + 1 : reached_;
    recent_.back().follows_gap = std::exchange(skipped_, false);
    from += append_rows(recent_.back(), patterns, from);
  }
  reached_ = lasts.back() + 1;
}

void KeptRows::forget_oldest(std::span<const TellingFrame> telling, const History& history) {
  if (recent_.empty() || (!telling_.empty() && telling_.begin()->second.block.run() != history.id.run)) {
    telling_.clear();
    telling_bytes_ = 0;
    return;
  }
  const KeptBlock block = std::move(recent_.front());
  recent_.pop_front();
  recent_bytes_ -= block.memory->bytes;
  // A change of the settings may have begun another history, in which earlier frames cannot be clicked on.
  while (!telling_.empty() && telling_.begin()->first < history.first)
    drop_dullest(telling_.begin(), ++telling_.begin());
  for (const TellingFrame& frame : telling) {
    if (frame.frame >= history.first) keep_telling(block, frame, history);
  }
  if (std::exchange(thinned_stride_, history.stride) != history.stride) {
    for (auto next = telling_.begin(); next != telling_.end();) next = thin_row(next->first, history);
  }
  while (telling_bytes_ > recent_bytes_) drop_dullest(telling_.begin(), telling_.end());
}

void KeptRows::keep_telling(const KeptBlock& from, const TellingFrame& frame, const History& history) {
  if (const auto known = telling_.find(frame.frame); known != telling_.end()) {
    known->second.surprise = std::max(known->second.surprise, frame.surprise);
    return;
  }
  const auto [first, end] = in_row_of(frame.frame, history);
  const auto is_more_telling = [&](const auto& entry) { return entry.second.surprise >= frame.surprise; };
  if (std::count_if(first, end, is_more_telling) >= telling_per_row) return;
  from.read({from.run(), frame.frame, frame.frame}, [&](const NewestRow& row) {
    Telling own{empty_block(row, from.memory->origin, 1, &from), frame.surprise};
    append_rows(own.block, row.patterns, 0);
    const std::size_t bytes = own.block.memory->bytes;
    if (telling_.try_emplace(frame.frame, std::move(own)).second) telling_bytes_ += bytes;
  });
  thin_row(frame.frame, history);
}

std::pair<KeptRows::TellingRows::iterator, KeptRows::TellingRows::iterator> KeptRows::in_row_of(
    std::uint64_t frame, const History& history) {
  const std::uint64_t first = frame - (frame - history.first) % history.stride;
  return {telling_.lower_bound(first), telling_.upper_bound(std::max(frame, first + history.stride - 1))};
}

KeptRows::TellingRows::iterator KeptRows::thin_row(std::uint64_t frame, const History& history) {
  while (true) {
    const auto [first, end] = in_row_of(frame, history);
    if (std::distance(first, end) <= telling_per_row) return end;
    drop_dullest(first, end);
  }
}

void KeptRows::drop_dullest(TellingRows::iterator first, TellingRows::iterator end) {
  const auto dullest =
      std::ranges::min_element(first, end, {}, [](const auto& entry) { return entry.second.surprise; });
  telling_bytes_ -= dullest->second.block.memory->bytes;
  telling_.erase(dullest);
}

std::vector<KeptBlock> KeptRows::blocks_of(const FrameStretch& frames) const {
  std::vector<KeptBlock> found;
  const auto offer = [&](const KeptBlock& block) {
    if (block.first <= frames.last && block.last >= frames.first && block.run() == frames.run) found.push_back(block);
  };
  for (const auto& entry : telling_) offer(entry.second.block);
  std::ranges::for_each(recent_, offer);
  return found;
}

std::uint64_t KeptRows::whole_from(const std::string& run) const {
  if (skipped_ && run_ == run) return reached_;
  std::optional<std::uint64_t> from;
  for (const KeptBlock& block : recent_) {
    if (block.run() == run && (!from || block.follows_gap)) from = block.follows_from;
  }
  return from.value_or(std::numeric_limits<std::uint64_t>::max());
}

}  // namespace ringstream::live
