// Sums over frames. Signal, normalization and variance are each summed and only then divided, so the intensity is
// the frames' weighted mean.

#include <cmath>
#include <limits>

#include "reduce/recipe/binned_rows.hpp"

namespace ringstream {
namespace {

struct FrameGroup {
  std::uint64_t first_frame = 0;
  std::uint64_t last_frame = 0;
  double time = 0;
  /// These two are over the frames that were summed, which leaves out those that are NaN.
  std::uint64_t frames = 0;
  double exposure = 0;
  std::vector<double> signal;
  std::vector<double> normalization;
  std::vector<double> variance;
};

class FrameSumMaker final : public OutputMaker {
 public:
  explicit FrameSumMaker(const Output& output)
      : output_(output), request_(std::get<BinnedRequest>(output.reduction->what)), period_(*request_.sum_frames) {}

  Patterns add(const BatchRows& batch) override {
    // Groups go by frame number, so that a lost frame does not shift the later ones.
    for (std::size_t row = 0; row < batch.size(); ++row) {
      const FrameInfo& frame = batch.frame(row);
      if (open_ && period_ != 0 && frame.number / period_ != open_->first_frame / period_) close();
      if (!open_) open(frame);
      accumulate(batch, row);
      if (period_ != 0 && frame.number % period_ == period_ - 1) close();
    }
    return take_closed();
  }

  std::optional<Patterns> finish() override {
    if (!open_) return std::nullopt;
    close();
    return take_closed();
  }

 private:
  void open(const FrameInfo& frame) {
    open_ = FrameGroup{.first_frame = frame.number, .time = frame.time};
    open_->signal.resize(output_.result.bins);
    open_->normalization.resize(output_.result.bins);
    if (request_.errors != ErrorModel::none) open_->variance.resize(output_.result.bins);
  }

  void close() {
    closed_.push_back(std::move(*open_));
    open_.reset();
  }

  void accumulate(const BatchRows& batch, std::size_t row) {
    FrameGroup& group = *open_;
    group.last_frame = batch.frame(row).number;
    const double divisor = frame_divisor(output_, batch, row);
    if (std::isnan(divisor)) return;
    // Only a frame that lacks an operator's correction has no normalization.
    if (std::isnan(batch.row_of<double>(output_.result, &IntegrationResult::normalization, row).front())) return;
    ++group.frames;
    group.exposure += batch.frame(row).exposure;

    const auto add_to = [&](std::vector<double>& sums, Buffer IntegrationResult::* field, double factor) {
      if (sums.empty()) return;
      const std::span<const double> values = batch.row_of<double>(output_.result, field, row);
      for (std::size_t bin = 0; bin < sums.size(); ++bin) sums[bin] += values[bin] * factor;
    };
    add_to(group.signal, &IntegrationResult::signal, 1);
    add_to(group.normalization, &IntegrationResult::normalization, divisor);
    add_to(group.variance, &IntegrationResult::variance, 1);
  }

  /// [closed groups, bins] of `value(group, bin)`.
  template <typename T, typename Value>
  [[nodiscard]] Buffer tabulate(const Value& value) const {
    const std::size_t bins = output_.result.bins;
    Buffer table = Buffer::allocate(closed_.size() * bins * sizeof(T));
    T* next = table.as<T>().data();
    for (const FrameGroup& group : closed_) {
      for (std::size_t bin = 0; bin < bins; ++bin) *next++ = static_cast<T>(value(group, bin));
    }
    return table;
  }

  [[nodiscard]] BinnedRows closed_rows() const {
    const auto ratio = [](double sum, double normalization) {
      return normalization == 0 ? std::numeric_limits<double>::quiet_NaN() : sum / normalization;
    };
    BinnedRows rows{.rows = closed_.size()};
    rows.intensity = tabulate<float>(
        [&](const FrameGroup& group, std::size_t bin) { return ratio(group.signal[bin], group.normalization[bin]); });
    if (request_.errors != ErrorModel::none) {
      rows.sigma = tabulate<float>([&](const FrameGroup& group, std::size_t bin) {
        return ratio(std::sqrt(group.variance[bin]), std::abs(group.normalization[bin]));
      });
    }
    if (request_.sums) {
      rows.signal = tabulate<double>([](const FrameGroup& group, std::size_t bin) { return group.signal[bin]; });
      rows.normalization =
          tabulate<double>([](const FrameGroup& group, std::size_t bin) { return group.normalization[bin]; });
    }
    return rows;
  }

  Patterns take_closed() {
    const auto column = [&](const char* name, auto FrameGroup::* field, const char* unit) {
      return frame_column(name, closed_.size(), [&](std::size_t row) { return closed_[row].*field; }, unit);
    };
    const Array stamps[] = {column("frame", &FrameGroup::first_frame, ""), column("time", &FrameGroup::time, "s"),
                            column("exposure", &FrameGroup::exposure, "s"),
                            column("last_frame", &FrameGroup::last_frame, ""),
                            column("frame_count", &FrameGroup::frames, "")};
    Patterns patterns = start_patterns(output_, stamps);
    append_binned_rows(output_, closed_rows(), patterns);
    closed_.clear();
    return patterns;
  }

  const Output& output_;
  const BinnedRequest& request_;
  std::uint64_t period_;
  std::optional<FrameGroup> open_;
  std::vector<FrameGroup> closed_;
};

}  // namespace

std::unique_ptr<OutputMaker> make_frame_sum_maker(const Output& output) {
  return std::make_unique<FrameSumMaker>(output);
}

}  // namespace ringstream
