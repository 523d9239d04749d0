// Decides for each frame whether it enters a sum.

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/log.hpp"
#include "products/summing/frame_choice.hpp"
#include "products/summing/similarity.hpp"

namespace ringstream {
namespace {

/// Some frames, of which a line of the log names the first.
class NotedFrames {
 public:
  void add(std::uint64_t frame) {
    constexpr std::size_t most_runs = 20;
    const bool is_complete = named_ == count_++;
    if (!is_complete) return;
    const bool goes_on = !runs_.empty() && runs_.back().second + 1 == frame;
    if (!goes_on && runs_.size() == most_runs) return;
    (goes_on ? runs_.back() : runs_.emplace_back(frame, frame)).second = frame;
    ++named_;
  }

  [[nodiscard]] std::uint64_t count() const { return count_; }

  [[nodiscard]] std::string text() const {
    std::vector<std::string> parts;
    parts.reserve(runs_.size());
    for (const auto& [first, last] : runs_) {
      parts.push_back(first == last ? fmt::format("{}", first) : fmt::format("{} to {}", first, last));
    }
    return fmt::format("{}{}", fmt::join(parts, ", "),
                       named_ < count_ ? fmt::format(" and {} more", count_ - named_) : "");
  }

 private:
  std::vector<std::pair<std::uint64_t, std::uint64_t>> runs_;
  std::uint64_t count_ = 0;
  std::uint64_t named_ = 0;
};

Rows part_of_summands(Rows rows, std::size_t first, std::size_t count) {
  for (std::vector<Array>* arrays : {&rows.stamps, &rows.results, &rows.notes, &rows.working}) {
    for (Array& array : *arrays) {
      if (!array.per_frame()) continue;
      const std::size_t bytes = array.data.size() / array.shape.front();
      array.data = bytes * count == 0 ? Buffer() : array.data.slice(first * bytes, count * bytes);
      array.shape.front() = count;
    }
  }
  return rows;
}

/// A batch has only the values that one of its frames has, so the others are filled in.
Rows joined_summands(std::vector<Rows> parts) {
  if (parts.size() == 1) return std::move(parts.front());
  std::map<std::string, std::string> units;
  for (const Rows& part : parts) {
    for (const Array& value : part.beamline_values()) units.try_emplace(value.name, value.unit);
  }
  std::vector<std::shared_ptr<const Rows>> filled;
  for (Rows& part : parts) {
    std::vector<Array> values;
    for (const auto& [name, unit] : units) {
      const Array* own = part.find(name);
      const auto absent = [](std::size_t /*row*/) { return blank_value<double>(); };
      values.push_back(own != nullptr ? *own : frame_column(name, part.size(), absent, unit));
    }
    for (std::vector<Array>* arrays : {&part.notes, &part.working}) {
      std::erase_if(*arrays, [&](const Array& array) { return units.contains(array.name); });
    }
    part.notes.insert(part.notes.end(), values.begin(), values.end());
    filled.push_back(std::make_shared<const Rows>(std::move(part)));
  }
  Rows all = joined_rows(filled);
  // What is not by frame is most complete in the last.
  for (std::size_t place = 0; place < all.working.size(); ++place) {
    if (!all.working[place].per_frame()) all.working[place] = filled.back()->working[place];
  }
  return all;
}

/// Frames wait in a block until they can be compared. Where a block ends depends only on the frames, never on the
/// batches that they came in.
class ChoosingStep final : public Step {
 public:
  ChoosingStep(const FrameChoice& choice, FrameGrouping grouping, std::string product, std::uint64_t series)
      : choice_(choice), grouping_(std::move(grouping)), product_(std::move(product)), series_(series) {}

  Rows add(const Rows& input) override {
    if (input.size() == 0) return with_verdicts(input, {});
    const Summands batch{input};
    const std::vector<std::size_t>& shape = input.find("signal")->shape;
    if (row_shape_.empty()) row_shape_.assign(shape.begin(), shape.end());
    if (!std::ranges::equal(std::span(shape).subspan(1), std::span(row_shape_).subspan(1))) {
      throw InputError("its input's rows change their shape within the series; those unlike the first are left out");
    }
    const std::vector<double> passes = choice_.keep ? (*choice_.keep)(input) : std::vector<double>();
    const std::span<const double> values = input.values<double>("value_" + grouping_.value);
    for (std::size_t row = 0; row < input.size(); ++row) {
      const std::uint64_t frame = batch.frame[row];
      Verdict verdict{.reason = by_settings(frame, passes.empty() ? 1 : passes[row])};
      if (grouping_.level_of) {
        if (verdict.reason == LeftOut::no) verdict = at_level(values.empty() ? NAN : values[row], batch.bins());
      } else {
        verdict.group = enter_row(frame);
      }
      if (verdict.reason == LeftOut::no) verdict.reason = batch.fault(row);
      enqueue(verdict, batch.bins());
      if (grouping_.period != 0 && frame % grouping_.period == grouping_.period - 1) close_block();
    }
    // A sum reads only the shapes of the results.
    for (Array& result : held_.emplace_back(input).results) result.data = {};
    return release();
  }

  Rows finish() override {
    close_block();
    Rows rows = release();
    if (!product_.empty()) report();
    return rows;
  }

 private:
  struct Verdict {
    LeftOut reason = LeftOut::no;
    /// The row of the sum, or its level.
    double group = 0;
    double similarity = blank_value<double>();
  };

  [[nodiscard]] LeftOut by_settings(std::uint64_t frame, double condition) const {
    if (choice_.frames && !choice_.frames->contains(frame)) return LeftOut::not_listed;
    if (choice_.skipped && choice_.skipped->contains(frame)) return LeftOut::skipped;
    if (std::isnan(condition)) return LeftOut::value_absent;
    return condition == 0 ? LeftOut::condition : LeftOut::no;
  }

  Verdict at_level(double value, std::size_t bins) {
    const std::optional<double> level = grouping_.level_of(value);
    if (!level || (!offered_.contains(*level) && offered_.size() >= grouping_.most_levels(bins))) {
      return {.reason = LeftOut::no_level};
    }
    offered_.try_emplace(*level, 0);
    return {.group = *level};
  }

  double enter_row(std::uint64_t frame) {
    const std::uint64_t row = grouping_.period == 0 ? 0 : frame / grouping_.period;
    const auto group = static_cast<double>(row);
    if (!offered_.contains(group)) {
      close_block();
      offered_ = {{group, 0}};
    }
    return group;
  }

  void enqueue(const Verdict& verdict, std::size_t bins) {
    constexpr std::size_t most_held_bins = std::size_t{1} << 22U;
    const std::size_t most_held = std::clamp<std::size_t>(most_held_bins / bins, 24, 4096);
    verdicts_.push_back(verdict);
    if (choice_.outlier_rate && verdict.reason == LeftOut::no &&
        offered_[verdict.group] < SimilarityTest::enough_frames) {
      ++waiting_;
    }
    // Other levels than a full one may still have too few frames.
    const bool is_full = !grouping_.level_of && waiting_ == SimilarityTest::most_frames;
    if (waiting_ == 0 || is_full || verdicts_.size() - decidable() >= most_held) close_block();
  }

  [[nodiscard]] std::size_t decidable() const { return block_ends_.empty() ? 0 : block_ends_.back(); }

  void close_block() {
    if (decidable() == verdicts_.size()) return;
    for (std::size_t row = decidable(); row < verdicts_.size() && waiting_ > 0; ++row) {
      if (verdicts_[row].reason == LeftOut::no) ++offered_[verdicts_[row].group];
    }
    block_ends_.push_back(verdicts_.size());
    waiting_ = 0;
  }

  /// The frames of the blocks that have closed.
  Rows release() {
    const std::size_t count = decidable();
    if (count == 0) return {};
    const Rows all = joined_summands(std::exchange(held_, {}));
    const Summands batch{all};
    for (std::size_t block = 0; block < block_ends_.size() && choice_.outlier_rate; ++block) {
      compare(batch, block == 0 ? 0 : block_ends_[block - 1], block_ends_[block], *choice_.outlier_rate);
    }
    for (std::size_t row = 0; row < count; ++row) {
      const Verdict& verdict = verdicts_[row];
      by_reason_[static_cast<std::size_t>(verdict.reason)].add(batch.frame[row]);
      const bool is_uncompared =
          choice_.outlier_rate && verdict.reason == LeftOut::no && std::isnan(verdict.similarity);
      if (is_uncompared) uncompared_.add(batch.frame[row]);
    }
    Rows rows = with_verdicts(part_of_summands(all, 0, count), verdicts_);
    if (count < all.size()) held_.push_back(part_of_summands(all, count, all.size() - count));
    verdicts_.erase(verdicts_.begin(), verdicts_.begin() + static_cast<std::ptrdiff_t>(count));
    block_ends_.clear();
    return rows;
  }

  void compare(const Summands& batch, std::size_t begin, std::size_t end, double rate) {
    std::map<double, std::vector<std::size_t>> groups;
    for (std::size_t row = begin; row < end; ++row) {
      if (verdicts_[row].reason == LeftOut::no) groups[verdicts_[row].group].push_back(row);
    }
    if (!parts_) parts_ = std::make_shared<const RowParts>(std::span(row_shape_).subspan(1));
    for (const auto& [group, rows] : groups) {
      if (!grouping_.level_of && !tests_.contains(group)) tests_.clear();
      SimilarityTest& test = tests_.try_emplace(group, parts_, choice_.outlier_tolerance).first->second;
      const std::vector<double> similarities = test.judge(batch, rows);
      for (std::size_t index = 0; index < rows.size(); ++index) {
        verdicts_[rows[index]].similarity = similarities[index];
        if (similarities[index] < rate) verdicts_[rows[index]].reason = LeftOut::outlier;
      }
    }
  }

  static Rows with_verdicts(Rows rows, std::span<const Verdict> verdicts) {
    const auto reason = [&](std::size_t row) { return static_cast<std::uint8_t>(verdicts[row].reason); };
    const auto similarity = [&](std::size_t row) { return verdicts[row].similarity; };
    rows.working.push_back(frame_column(std::string(reason_array), rows.size(), reason));
    rows.working.push_back(frame_column(std::string(similarity_array), rows.size(), similarity));
    return rows;
  }

  void report() const {
    const std::string condition = choice_.keep ? choice_.keep->text() : "";
    // In the order of `LeftOut`.
    const std::array<std::string, reason_count> causes{"",
                                                       "not in frames",
                                                       "in skip_frames",
                                                       fmt::format("a value of '{}' is absent", condition),
                                                       fmt::format("'{}' does not hold", condition),
                                                       fmt::format("at no level of {}", grouping_.value),
                                                       "not corrected by the operator",
                                                       "cannot be normalized",
                                                       "unlike the others"};
    const std::uint64_t kept = by_reason_.front().count();
    std::uint64_t all = kept;
    bool is_as_listed = kept > 0;
    std::vector<std::string> parts;
    for (std::size_t reason = 1; reason < reason_count; ++reason) {
      if (by_reason_[reason].count() == 0) continue;
      all += by_reason_[reason].count();
      is_as_listed = is_as_listed && static_cast<LeftOut>(reason) <= LeftOut::skipped;
      parts.push_back(fmt::format("{} ({})", by_reason_[reason].text(), causes[reason]));
    }
    if (!parts.empty()) {
      log::write(is_as_listed ? log::Level::info : log::Level::warning,
                 fmt::format("series {}: '{}' leaves out {} of {} frames: {}", series_, product_, all - kept, all,
                             fmt::join(parts, "; ")));
    }
    if (uncompared_.count() > 0) {
      log::warning("'{}' keeps {} frames that it had too few others to compare with: {}", product_, uncompared_.count(),
                   uncompared_.text());
    }
  }

  static constexpr std::size_t reason_count = static_cast<std::size_t>(LeftOut::outlier) + 1;

  const FrameChoice& choice_;
  FrameGrouping grouping_;
  std::string product_;
  std::uint64_t series_;
  /// Of the first batch's signal.
  std::vector<std::size_t> row_shape_;
  std::vector<Rows> held_;
  /// For each frame that is held.
  std::vector<Verdict> verdicts_;
  std::vector<std::size_t> block_ends_;
  /// The frames in the open block whose group has too few yet to judge them at once.
  std::size_t waiting_ = 0;
  /// By group: the frames that closed blocks have brought to its test.
  std::map<double, std::size_t> offered_;
  std::shared_ptr<const RowParts> parts_;
  std::map<double, SimilarityTest> tests_;
  std::array<NotedFrames, reason_count> by_reason_;
  NotedFrames uncompared_;
};

}  // namespace

StepMaker choosing_step(const FrameChoice& choice, FrameGrouping grouping, std::string product) {
  return [&choice, grouping = std::move(grouping), product = std::move(product)](SeriesContext& series) {
    return std::make_unique<ChoosingStep>(choice, grouping, product, series.id.series);
  };
}

}  // namespace ringstream
