// Sums over frames.

#include "products/summing/sums.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "products/binning/merged_correlation.hpp"
#include "reduce/motion/motion.hpp"

namespace ringstream {
namespace {

/// [sums, bins] of `value(sum, bin)`.
template <typename T, typename Value>
Buffer tabulate_sums(std::span<const FrameSum> sums, const Value& value) {
  const std::size_t bins = sums.empty() ? 0 : sums.front().signal.size();
  Buffer table = Buffer::allocate(sums.size() * bins * sizeof(T));
  T* next = table.as<T>().data();
  for (const FrameSum& sum : sums) {
    for (std::size_t bin = 0; bin < bins; ++bin) *next++ = static_cast<T>(value(sum, bin));
  }
  return table;
}

Buffer summed_array(std::string_view name, std::span<const FrameSum> sums) {
  const auto ratio = [](double sum, double normalization) {
    return normalization == 0 ? std::numeric_limits<double>::quiet_NaN() : sum / normalization;
  };
  if (name == "intensity") {
    return tabulate_sums<float>(
        sums, [&](const FrameSum& sum, std::size_t bin) { return ratio(sum.signal[bin], sum.normalization[bin]); });
  }
  if (name == "sigma") {
    return tabulate_sums<float>(sums, [&](const FrameSum& sum, std::size_t bin) {
      const double least = sum.least_variance.empty() ? sum.variance[bin] : sum.least_variance[bin];
      return ratio(std::sqrt(std::max(sum.variance[bin], least)), std::abs(sum.normalization[bin]));
    });
  }
  const auto field = name == "sum_signal" ? &FrameSum::signal : &FrameSum::normalization;
  return tabulate_sums<double>(sums, [&](const FrameSum& sum, std::size_t bin) { return (sum.*field)[bin]; });
}

/// `count` is how many frames of that row are summed. With none, the values only get their names.
void add_values_of_row(const Summands& batch, std::size_t row, std::uint64_t count, std::vector<SummedValue>& values) {
  for (std::size_t place = 0; place < batch.values.size(); ++place) {
    const Array& column = batch.values[place];
    const bool in_place = place < values.size() && values[place].name == column.name;
    auto value = in_place ? values.begin() + static_cast<std::ptrdiff_t>(place)
                          : std::ranges::find(values, column.name, &SummedValue::name);
    if (value == values.end()) value = values.insert(value, {.name = column.name, .unit = column.unit});
    const double own = column.data.as<const double>()[row];
    const auto end_of_range = [&](std::string_view prefix) {
      if (count <= 1) return own;
      const std::span<const double> ends = batch.rows.values<double>(std::string(prefix) + column.name);
      return ends.empty() ? own : ends[row];
    };
    if (count > 0) value->add(own, end_of_range(minimum_prefix), end_of_range(maximum_prefix), count);
  }
}

/// Each value's mean and range. Batches need not have the same values.
void add_summed_values(std::span<const FrameSum> sums, std::vector<Array>& notes) {
  std::map<std::string_view, std::vector<const SummedValue*>> by_name;
  for (std::size_t row = 0; row < sums.size(); ++row) {
    for (const SummedValue& value : sums[row].values)
      by_name.try_emplace(value.name, sums.size()).first->second[row] = &value;
  }
  for (const auto& entry : by_name) {
    // Whatever finds this converts the row's axis with it, and that of a sum belongs to no one wavelength.
    if (entry.first == pose_wavelength_array) continue;
    const std::vector<const SummedValue*>& values = entry.second;
    const SummedValue& any = **std::ranges::find_if(values, [](const SummedValue* one) { return one != nullptr; });
    const auto add_column = [&](std::string_view prefix, auto member) {
      const auto number = [&](std::size_t row) -> double {
        return values[row] == nullptr ? blank_value<double>() : std::invoke(member, *values[row]);
      };
      notes.push_back(frame_column(std::string(prefix) + any.name, sums.size(), number, any.unit));
    };
    add_column("", &SummedValue::mean);
    add_column(minimum_prefix, &SummedValue::minimum);
    add_column(maximum_prefix, &SummedValue::maximum);
  }
}

class FrameSumStep final : public Step {
 public:
  explicit FrameSumStep(std::uint64_t period) : period_(period) {}

  Rows add(const Rows& input) override {
    const Summands batch{input};
    std::vector<FrameSum> closed;
    const auto close = [&] { closed.push_back(*std::exchange(open_, std::nullopt)); };
    // Rows go by frame number, so that a lost frame does not shift the later ones.
    for (std::size_t row = 0; row < input.size(); ++row) {
      const std::uint64_t frame = batch.frame[row];
      if (open_ && period_ != 0 && frame / period_ != open_->first_frame / period_) close();
      if (batch.is_listed(row)) (open_ ? *open_ : open_.emplace()).add(batch, row);
      if (open_ && period_ != 0 && frame % period_ == period_ - 1) close();
    }
    layout_ = summed_rows({}, input);
    return summed_rows(closed, layout_);
  }

  Rows finish() override { return open_ ? summed_rows({&*open_, 1}, layout_) : Rows(); }

 private:
  std::uint64_t period_;
  Rows layout_;
  std::optional<FrameSum> open_;
};

}  // namespace

LeftOut Summands::fault(std::size_t row) const {
  if (!divisor.empty() && std::isnan(divisor[row])) return LeftOut::not_normalized;
  if (!std::isnan(normalization[row * bins()])) return LeftOut::no;
  // So is a merged frame that no detector could give.
  return !uncorrected.empty() && uncorrected[row] != 0 ? LeftOut::uncorrected : LeftOut::not_normalized;
}

void SummedValue::add(double value, double least, double most, std::uint64_t frames) {
  if (std::isnan(value)) return;
  count += frames;
  total += value * static_cast<double>(frames);
  minimum = std::fmin(minimum, least);
  maximum = std::fmax(maximum, most);
}

double SummedValue::mean() const {
  // Rounding must not move a constant.
  return count == 0 ? blank_value<double>() : std::clamp(total / static_cast<double>(count), minimum, maximum);
}

void FrameSum::add(const Summands& batch, std::size_t row) {
  const std::size_t bins = batch.bins();
  if (signal.empty()) {
    first_frame = batch.frame[row];
    time = batch.time[row];
    if (!batch.timestamp.empty()) timestamp = batch.timestamp[row];
    signal.resize(bins);
    normalization.resize(bins);
    if (!batch.variance.empty()) variance.resize(bins);
    if (!batch.least_variance.empty()) least_variance.resize(bins);
    if (batch.included != nullptr) included.resize(batch.included->shape.back());
  }
  last_frame = (batch.last_frame.empty() ? batch.frame : batch.last_frame)[row];
  const std::uint64_t count = batch.frame_count.empty() ? 1 : batch.frame_count[row];
  if (!batch.uncorrected.empty()) uncorrected = uncorrected.value_or(false) || batch.uncorrected[row] != 0;
  const bool is_in = batch.left_out(row) == LeftOut::no && batch.fault(row) == LeftOut::no;
  add_values_of_row(batch, row, is_in ? count : 0, values);
  if (!is_in) return;
  const double divisor = batch.divisor.empty() ? 1 : batch.divisor[row];
  frames += count;
  exposure += batch.exposure[row];
  for (std::size_t one = 0; one < included.size(); ++one) {
    const Buffer& counts = batch.included->data;
    const std::size_t index = row * included.size() + one;
    included[one] += batch.included->type == DataType::uint8 ? counts.as<const std::uint8_t>()[index]
                                                             : counts.as<const std::uint64_t>()[index];
  }

  const auto add_to = [&](std::vector<double>& sums, std::span<const double> values, double factor) {
    for (std::size_t bin = 0; bin < sums.size(); ++bin) sums[bin] += values[row * bins + bin] * factor;
  };
  add_to(signal, batch.signal, 1);
  add_to(normalization, batch.normalization, divisor);
  add_to(variance, batch.variance, 1);
  add_to(least_variance, batch.least_variance, 1);
  if (batch.background_scale.empty()) return;
  const std::span<const double> own = batch.normalization.subspan(row * bins, bins);
  const double weight = divisor * std::reduce(own.begin(), own.end());
  weighted_scale += weight * batch.background_scale[row];
  scale_weight += weight;
}

Rows summed_rows(std::span<const FrameSum> sums, const Rows& summands) {
  const auto column = [&](const char* name, auto FrameSum::* field, const char* unit) {
    return frame_column(name, sums.size(), [&](std::size_t row) { return sums[row].*field; }, unit);
  };
  Rows rows{.axes = summands.axes, .results = summands.results, .unit = summands.unit};
  rows.stamps = {column("frame", &FrameSum::first_frame, ""), column("time", &FrameSum::time, "s"),
                 column("exposure", &FrameSum::exposure, "s"), column("last_frame", &FrameSum::last_frame, ""),
                 column("frame_count", &FrameSum::frames, "")};
  if (summands.find("timestamp") != nullptr) rows.stamps.push_back(column("timestamp", &FrameSum::timestamp, "s"));
  add_summed_values(sums, rows.notes);
  if (summands.find("background_scale") != nullptr) {
    const auto scale = [&](std::size_t row) { return sums[row].weighted_scale / sums[row].scale_weight; };
    rows.working.push_back(frame_column("background_scale", sums.size(), scale));
  }
  std::ranges::copy_if(summands.working, std::back_inserter(rows.working),
                       [](const Array& array) { return array.name == share_covariance_array; });
  for (Array& array : rows.results) {
    array.shape.front() = sums.size();
    array.data = summed_array(array.name, sums);
  }
  if (const Array* included = summands.find(included_array)) {
    std::vector<std::uint64_t> counts;
    for (const FrameSum& sum : sums) counts.insert(counts.end(), sum.included.begin(), sum.included.end());
    rows.notes.push_back({included->name,
                          DataType::uint64,
                          {sums.size(), included->shape.back()},
                          included->dims,
                          "",
                          Buffer::copy_of<std::uint64_t>(counts)});
    rows.labels = summands.labels;
  }
  if (!sums.empty() && sums.front().uncorrected) {
    const auto flag = [&](std::size_t row) { return static_cast<std::uint8_t>(sums[row].uncorrected.value_or(false)); };
    rows.notes.push_back(frame_column(std::string(uncorrected_array), sums.size(), flag));
  }
  return rows;
}

std::optional<std::uint64_t> read_sum_frames(ProductSettings& settings) {
  const SettingsTable& table = settings.find("sum_frames");
  if (!is_switched_on(table, "sum_frames")) return std::nullopt;
  if (table.text("sum_frames") == "series") {
    settings.record["sum_frames"] = "series";
    return 0;
  }
  constexpr std::string_view expected = "a number of frames, or series";
  const std::vector<double> count = read_numbers(table, "sum_frames", "", expected);
  if (count[0] < 1 || count[0] > 1e15 || count[0] != std::floor(count[0])) table.refuse("sum_frames", expected);
  settings.record["sum_frames"] = static_cast<std::size_t>(count[0]);
  return static_cast<std::uint64_t>(count[0]);
}

StepMaker frame_sum_step(std::uint64_t period) {
  return [period](SeriesContext& /*series*/) { return std::make_unique<FrameSumStep>(period); };
}

}  // namespace ringstream
