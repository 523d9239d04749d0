#pragma once

// Which frames enter a sum: the settings, the step that decides, and the product that tells what it decided.

#include <functional>
#include <optional>

#include "products/steps/value_formula.hpp"
#include "products/summing/frame_list.hpp"
#include "products/summing/sums.hpp"

namespace ringstream {

/// The working array beside `reason_array`; NaN for a frame that was not compared with others.
inline constexpr std::string_view similarity_array = "similarity";

struct FrameChoice {
  /// Nothing if all frames are to enter. `period` is as `read_sum_frames` gives it. Throws `InputError`.
  static std::optional<FrameChoice> read(ProductSettings& settings, std::uint64_t period = 0);

  std::optional<FrameList> frames;
  std::optional<FrameList> skipped;
  std::optional<ValueFormula> keep;
  /// The share of good frames that may be taken for outliers. Absent if none are looked for.
  std::optional<double> outlier_rate;
  double outlier_tolerance = 0;
};

/// Which frames go into one row of a sum. Only those are compared with each other.
struct FrameGrouping {
  /// As `read_sum_frames` gives it.
  std::uint64_t period = 0;
  /// For a sum by a value: its name, the level that it stands for, and how many levels of so many bins there may be.
  std::string value;
  std::function<std::optional<double>(double value)> level_of;
  std::size_t (*most_levels)(std::size_t bins) = nullptr;
};

/// The step before a sum. It gives the summands the arrays `reason` and `similarity`, and logs which frames are left
/// out, unless `product` is empty. It holds frames back until it has enough to compare. `choice` must outlive it.
StepMaker choosing_step(const FrameChoice& choice, FrameGrouping grouping, std::string product);

/// The steps of a sum over `period` frames. `choice` must outlive them.
std::vector<StepMaker> summing_steps(const std::optional<FrameChoice>& choice, std::uint64_t period,
                                     const std::string& product);

std::span<const SettingKey> frame_choice_keys();

/// Nothing if it is not switched on. Throws `InputError`.
std::optional<FrameList> read_frame_list(const SettingsTable& table, std::string_view key);

/// Refuses a flag among `frame_choice_keys` that none of the requests has used, and warns of such a key in a file.
void report_unused_choice(const SettingsTable& top, const std::vector<const ReductionRequest*>& requests);

/// Adds the reduction `NAME_selection` for each one that chooses its frames. No settings describe these, so the
/// request's must have been recorded. Throws `InputError` if a name is taken.
void add_selections(ReductionRequest& request);

}  // namespace ringstream
