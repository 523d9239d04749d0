#include "gpu/batch_reducer.hpp"

#include <algorithm>
#include <cmath>

#include "gpu/dense_matrix.hpp"
#include "gpu/plain_view.hpp"
#include "reduce/engine/allocate_result.hpp"

namespace ringstream::gpu {
namespace {

constexpr std::size_t bytes_per_sum = 2 * sizeof(std::int64_t) + sizeof(RareSums) + 1;
/// Up to here, a kernel writes results into pinned memory sooner than a copy could fetch them.
constexpr std::size_t most_values_written_to_host = std::size_t{128} << 10U;

std::size_t reduce_frames_per_pass(const DevicePlan& plan, const Batch& batch) {
  const FrameFormat& format = batch.format;
  constexpr std::size_t most_sums_bytes = std::size_t{512} << 20U;
  // Long passes suit the bus. Without it, shorter ones are 3 % faster.
  const std::size_t most_pixels = std::size_t{batch.memory == Memory::device ? 320U : 1200U} << 20U;
  const std::size_t frames =
      std::min(most_sums_bytes / (plan.accumulators * bytes_per_sum + 1), most_pixels / format.shape.pixels());
  const std::size_t whole_groups = std::clamp<std::size_t>(frames / 8 * 8, quad_frames, 1024);
  return plan.needs_dense_frames ? std::min(whole_groups, dense_frames_per_pass(format)) : whole_groups;
}

std::uint32_t bits_of(const ValidValues& valid) { return static_cast<std::uint32_t>(8 * size_of(valid.type)); }

/// The kernels give extrema as their distance above this.
double lowest_count(const ValidValues& valid) {
  return valid.are_signed_counts() ? 1.0 - sign_bias(bits_of(valid)) : 0;
}

/// Lets counts above `limit` pass.
Threshold threshold_at(double limit, const ValidValues& valid) {
  const std::uint32_t bits = bits_of(valid);
  const double value = std::floor(limit) + (valid.are_signed_counts() ? sign_bias(bits) : 0);
  const double top = std::ldexp(1.0, static_cast<int>(bits)) - 1;
  const auto count = static_cast<std::uint32_t>(value < top ? std::max(value, 0.0) : top);
  Threshold threshold{.if_equal = value < 0 ? ~0U : 0U, .count = count};
  for (std::uint32_t bit = 0; bit < bits; ++bit) threshold.inverse.at(bit) = (count >> bit & 1U) - 1;
  return threshold;
}

/// Where kernels write one pass's rows of a result: in place if it is on the card or `in_place` says so, or else to be
/// copied from there.
class ResultRows {
 public:
  ResultRows(const IntegrationResult& result, std::size_t first_value, std::size_t values, Workspace& spare,
             bool in_place)
      : first_value_(first_value), values_(values), in_place_(in_place || result.intensity.memory() == Memory::device) {
    // The float64 arrays come first, so that all are aligned.
    const std::size_t doubles = !result.signal.empty() * 3 + !result.minimum.empty() * 2;
    if (!in_place_) {
      spare_ = spare.reserve(values * (doubles * sizeof(double) + 2 * sizeof(float))).data();
    }
    outputs_.signal = place<double>(result.signal);
    outputs_.normalization = place<double>(result.normalization);
    outputs_.variance = place<double>(result.variance);
    outputs_.minimum = place<double>(result.minimum);
    outputs_.maximum = place<double>(result.maximum);
    outputs_.intensity = place<float>(result.intensity);
    outputs_.sigma = place<float>(result.sigma);
  }

  [[nodiscard]] const BinOutputs& outputs() const { return outputs_; }

  void download(const Stream& stream) const {
    for (const auto& [to, from] : std::span(copies_).first(copy_count_)) stream.copy(to.data(), from, to.size());
  }

 private:
  template <typename T>
  T* place(const Buffer& array) {
    if (array.empty()) return nullptr;
    const std::span rows = array.as<T>().subspan(first_value_, values_);
    if (in_place_) return rows.data();
    copies_.at(copy_count_++) = {std::as_writable_bytes(rows), spare_};
    return reinterpret_cast<T*>(std::exchange(spare_, spare_ + rows.size_bytes()));
  }

  std::size_t first_value_;
  std::size_t values_;
  bool in_place_;
  std::byte* spare_ = nullptr;
  BinOutputs outputs_{};
  std::array<std::pair<std::span<std::byte>, const std::byte*>, 7> copies_;
  std::size_t copy_count_ = 0;
};

std::vector<FrameStatistics> read_statistics(const Buffer& downloaded, const ValidValues& valid) {
  if (!valid.are_counts()) return {downloaded.as<FrameStatistics>().begin(), downloaded.as<FrameStatistics>().end()};
  std::vector<FrameStatistics> all;
  for (const CountStatistics& counts : downloaded.as<CountStatistics>()) {
    all.push_back({.total = static_cast<double>(counts.total),
                   .maximum = counts.maximum_plus_one == 0 ? NAN : lowest_count(valid) + counts.maximum_plus_one - 1,
                   .flagged = counts.flagged,
                   .above_cut = counts.above_cut});
  }
  return all;
}

std::size_t statistics_bytes(const ValidValues& valid) {
  return valid.are_counts() ? sizeof(CountStatistics) : sizeof(FrameStatistics);
}

}  // namespace

BatchReducer::BatchReducer(Device& device, const Stream& stream, FrameFeeder& feeder, Workspace& dense)
    : device_(device),
      stream_(stream),
      feeder_(feeder),
      dense_(dense),
      spots_(device.ordinal, stream),
      sums_(device.ordinal, Memory::device),
      outputs_(device.ordinal, Memory::device),
      statistics_(device.ordinal, Memory::device),
      unexplained_(device.ordinal, Memory::device),
      binned_(device.ordinal, Memory::device) {}

BatchResult BatchReducer::reduce(const std::shared_ptr<const Plan>& plan, const Batch& batch, Memory where) {
  const ValidValues valid = valid_values(batch);
  const std::shared_ptr<const DevicePlan> on_card = device_.plan_for(plan, valid.summed_as());
  const std::size_t count = batch.chunks.size();
  BatchResult result;
  for (const Integration& integration : plan->integrations) {
    result.integrations.push_back(allocate_result(integration, count, device_.pool_of(where)));
  }
  result.spots.assign(plan->spot_searches.size(), std::vector<std::shared_ptr<const FrameSpots>>(count));
  const Job job{*plan,
                *on_card,
                batch,
                valid,
                result,
                device_.pinned_pool->allocate(plan->statistics_cut ? count * statistics_bytes(valid) : 0),
                device_.pinned_pool->allocate(valid.refuses_negatives ? count : 0)};
  Device::claim_results(where);

  if (!std::exchange(sums_are_zero_, false)) stream_.clear(sums_.whole());
  result.faults = feeder_.feed(batch, reduce_frames_per_pass(*on_card, batch),
                               [&](const DeviceFrames& frames, std::size_t first) { run_pass(job, frames, first); });
  sums_are_zero_ = true;
  result.statistics = read_statistics(job.statistics, valid);
  for (std::size_t frame = 0; frame < job.unexplained.size(); ++frame) {
    if (result.faults[frame] != ChunkFault::none || job.unexplained.data()[frame] == std::byte{}) continue;
    result.faults[frame] = ChunkFault::negative_counts;
  }
  forget_spots_of_faults(result);
  return result;
}

void BatchReducer::run_pass(const Job& job, const DeviceFrames& frames, std::size_t first) {
  PlainFrames plain{.frames = frames};
  if (job.on_card.needs_dense_frames) plain = plain_view(frames, job.batch, job.on_card.unmasked, dense_, stream_);
  const Buffer statistics =
      statistics_.reserve(job.statistics.empty() ? 0 : frames.count * statistics_bytes(job.valid));
  stream_.clear(statistics);
  const Buffer unexplained = unexplained_.reserve(job.unexplained.empty() ? 0 : frames.count);
  stream_.clear(unexplained);
  std::uint8_t* const found = unexplained.empty() ? nullptr : unexplained.as<std::uint8_t>().data();

  const DeviceSums sums = zeroed_sums(job.on_card, frames.count);
  if (!job.valid.are_counts()) {
    if (found != nullptr) find_unexplained(plain, found, stream_.get());
    if (!statistics.empty()) {
      float_frame_statistics(plain, *job.plan.statistics_cut, statistics.as<FrameStatistics>().data(), stream_.get());
    }
  } else if (plain.frames.compressed || !job.on_card.fused.empty() || !statistics.empty() || found != nullptr) {
    const FusedWork work{.frames = plain.frames,
                         .matrices = job.on_card.fused.data(),
                         .matrix_count = static_cast<std::uint32_t>(job.on_card.fused.size()),
                         .first_entry = job.on_card.first_entry,
                         .entries = job.on_card.entries,
                         .extrema = job.on_card.extrema,
                         .unmasked = job.on_card.unmasked,
                         .signed_counts = job.valid.are_signed_counts(),
                         .largest_valid = threshold_at(job.valid.largest, job.valid),
                         .below_smallest = threshold_at(job.valid.smallest - 1, job.valid),
                         .cut = threshold_at(job.plan.statistics_cut.value_or(0), job.valid),
                         .sums = sums,
                         .statistics = statistics.empty() ? nullptr : statistics.as<CountStatistics>().data(),
                         .unexplained = found};
    accumulate_frames(work, device_.room_for_eight_frames, stream_.get());
  }
  if (!statistics.empty()) {
    stream_.copy(job.statistics.data() + first * statistics_bytes(job.valid), statistics.data(), statistics.size());
  }
  if (found != nullptr) stream_.copy(job.unexplained.data() + first, found, frames.count);

  for (std::size_t index = 0; index < job.plan.integrations.size(); ++index) {
    const Integration& integration = job.plan.integrations[index];
    const std::size_t bins = integration.matrix->bins;
    const auto* fused = std::get_if<DeviceMatrix>(&job.on_card.integrations[index]);
    const ResultRows rows(job.result.integrations[index], first * bins, frames.count * bins, outputs_,
                          fused != nullptr && frames.count * bins <= most_values_written_to_host);
    if (fused != nullptr) {
      finish_bins(*fused, sums, frames.count, lowest_count(job.valid), rows.outputs(), stream_.get());
    } else {
      integrate_dense(integration, std::get<DenseMatrix>(job.on_card.integrations[index]), plain, rows.outputs(),
                      binned_, stream_);
    }
    rows.download(stream_);
  }
  spots_.find(job.plan, plain, first, job.result);
}

DeviceSums BatchReducer::zeroed_sums(const DevicePlan& plan, std::uint32_t frames) {
  const std::size_t count = std::size_t{plan.accumulators} * ((frames + 7) / 8 * 8);
  const std::size_t size_before = sums_.whole().size();
  auto* const memory = reinterpret_cast<std::int64_t*>(sums_.reserve(count * bytes_per_sum).data());
  if (sums_.whole().size() != size_before) stream_.clear(sums_.whole());
  auto* const rare = reinterpret_cast<RareSums*>(memory + 2 * count);
  return {.signal = memory,
          .variance = memory + count,
          .rare = rare,
          .has_rare = reinterpret_cast<std::uint8_t*>(rare + count),
          .accumulators = plan.accumulators};
}

}  // namespace ringstream::gpu
