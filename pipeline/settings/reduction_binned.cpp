// The settings that say what is computed in each bin.

#include <algorithm>
#include <cmath>

#include "core/errors.hpp"
#include "pipeline/settings/reduction_background.hpp"
#include "pipeline/settings/reduction_kinds.hpp"
#include "pipeline/settings/reduction_values.hpp"

namespace ringstream {
namespace {

class BinnedReader {
 public:
  BinnedReader(ReductionLayers& layers, ReductionFiles& files, SettingsRecord& record)
      : layers_(layers), files_(files), record_(record) {}

  Statistic filter() {
    const std::initializer_list<std::string_view> names = {"none", "sigma_clip", "median"};
    const SettingsTable& table = layers_.find("filter");
    const std::string_view name = names.begin()[is_switched_on(table, "filter") ? *table.choice("filter", names) : 0];
    record_.set_text("filter", name);
    if (name == "sigma_clip") return sigma_clip();
    if (name == "median") return quantiles();
    return Mean{};
  }

  Corrections corrections() {
    Corrections all;
    all.solid_angle = boolean("solid_angle", true);
    if (const SettingsTable& table = layers_.find("polarization"); is_switched_on(table, "polarization")) {
      all.polarization = number("polarization", 0, -1, 1);
      all.polarization_offset = number("polarization_offset", 0, -360, 360);
    }
    // It is folded into each pixel's float32 normalization.
    all.normalization = number("normalization", 1, 1e-30, 1e30);
    all.flat = image("flat");
    all.dark = image("dark");
    return all;
  }

  ErrorModel errors(const Statistic& statistic) {
    const std::initializer_list<std::string_view> names = {"none", "counting", "poisson", "azimuthal", "hybrid"};
    const SettingsTable& table = layers_.find("errors");
    auto model = static_cast<ErrorModel>(is_switched_on(table, "errors") ? *table.choice("errors", names) : 0);
    if (model == ErrorModel::hybrid && !std::holds_alternative<SigmaClip>(statistic)) {
      if (&table != &layers_.top()) table.refuse("errors", "another model, since hybrid needs filter sigma_clip");
      model = ErrorModel::poisson;
    }
    if (model == ErrorModel::azimuthal && std::holds_alternative<Quantiles>(statistic)) {
      table.refuse("errors", fmt::format("another model for '{}', since the median has no scatter", layers_.name()));
    }
    record_.set_text("errors", names.begin()[static_cast<std::size_t>(model)]);
    return model;
  }

  FrameNormalization frame_normalization() {
    FrameNormalization by;
    if (const SettingsTable& table = layers_.find("monitor"); is_switched_on(table, "monitor")) {
      by.monitor = table.texts("monitor");
      for (const std::string& name : by.monitor) {
        if (name == "true" || name.empty()) table.refuse("monitor", "the name of a beamline value, or a list of them");
        if (std::ranges::count(by.monitor, name) > 1) table.refuse("monitor", "each name once");
      }
      record_.set_one_or_more("monitor", by.monitor);
    }
    const SettingsTable& table = layers_.find("normalize_by");
    if (!is_switched_on(table, "normalize_by")) return by;
    const std::vector<std::string> words = table.texts("normalize_by");
    for (const std::string& word : words) {
      const std::size_t dot = word.find('.');
      if (word == "exposure") {
        by.exposure = true;
      } else if (dot != std::string::npos && !by.region) {
        by.region = RegionReference{word.substr(0, dot), word.substr(dot + 1)};
      } else {
        table.refuse("normalize_by", "exposure, one REDUCTION.REGION, or both; a beamline value is named by monitor");
      }
    }
    record_.set_texts("normalize_by", words);
    return by;
  }

  std::optional<std::uint64_t> sum_frames() {
    const SettingsTable& table = layers_.find("sum_frames");
    if (!is_switched_on(table, "sum_frames")) return std::nullopt;
    if (table.text("sum_frames") == "series") {
      record_.set_text("sum_frames", "series");
      return 0;
    }
    constexpr std::string_view expected = "a number of frames, or series";
    const std::vector<double> count = read_numbers(table, "sum_frames", "", expected);
    if (count[0] < 1 || count[0] > 1e15 || count[0] != std::floor(count[0])) table.refuse("sum_frames", expected);
    record_.set_integer("sum_frames", static_cast<std::size_t>(count[0]));
    return static_cast<std::uint64_t>(count[0]);
  }

  PeakRequest peak(std::size_t bins) {
    const auto most = static_cast<std::int64_t>(bins - 3) / 2;
    return {integer("baseline_bins", std::max(static_cast<std::int64_t>(bins) / 10, std::int64_t{1}), 1, most)};
  }

  bool boolean(std::string_view key, bool fallback) {
    const bool value = layers_.find(key).boolean(key).value_or(fallback);
    record_.set_boolean(key, value);
    return value;
  }

 private:
  double number(std::string_view key, double fallback, double least, double most) {
    const SettingsTable& table = layers_.find(key);
    const double value = table.number(key).value_or(fallback);
    if (value < least || value > most) table.refuse(key, fmt::format("a number from {:g} to {:g}", least, most));
    record_.set_number(key, value);
    return value;
  }

  std::size_t integer(std::string_view key, std::int64_t fallback, std::int64_t least, std::int64_t most) {
    const auto value = static_cast<std::size_t>(layers_.find(key).integer(key, least, most).value_or(fallback));
    record_.set_integer(key, value);
    return value;
  }

  UserImage<float> image(const std::string& key) {
    const SettingsTable& table = layers_.find(key);
    if (is_switched_on(table, key)) {
      record_.set_one_or_more(key, absolute_locations(table.texts(key)));
    } else if (table.has(key)) {
      record_.set_boolean(key, false);
    }
    return files_.correction(table, key);
  }

  SigmaClip sigma_clip() {
    const SigmaClip usual;
    return {.threshold = number("clip_threshold", usual.threshold, 0, 1000),
            .iterations = static_cast<int>(integer("clip_iterations", usual.iterations, 0, 1000))};
  }

  Quantiles quantiles() {
    constexpr std::string_view expected = "a percentile from 0 to 100, or two as LO:HI";
    const SettingsTable& table = layers_.find("percentile");
    const std::vector<double> ends =
        table.has("percentile") ? read_numbers(table, "percentile", ":", expected) : std::vector<double>{50};
    if (ends.empty() || ends.size() > 2 || ends.front() < 0 || ends.front() > ends.back() || ends.back() > 100) {
      table.refuse("percentile", expected);
    }
    record_.set_numbers("percentile", {ends.front(), ends.back()});
    return {.low = ends.front() / 100, .high = ends.back() / 100};
  }

  ReductionLayers& layers_;
  ReductionFiles& files_;
  SettingsRecord& record_;
};

/// As pyFAI's `sigma_clip` and `medfilt1d_ng` have it.
std::optional<Split> split_of_filter(const Statistic& statistic) {
  if (std::holds_alternative<Mean>(statistic)) return std::nullopt;
  return std::holds_alternative<SigmaClip>(statistic) ? Split::none : Split::full;
}

/// A profile or a map is not along the radius. Leaving these out unasked would put it on another footing than the
/// patterns beside it.
void refuse_what_needs_rings(ReductionLayers& layers) {
  const auto refuse = [&](const SettingsTable& table, std::string_view key, std::string_view reason) {
    throw InputError("{0} would hold for '{1}' too, {2}; set {3} = false in [reductions.{1}]", table.where(key),
                     layers.name(), reason, key);
  };
  if (const SettingsTable& table = layers.find("background"); is_switched_on(table, "background")) {
    refuse(table, "background", "which has no radial axis to subtract it along");
  }
  if (const SettingsTable& table = layers.find("filter"); &table == &layers.top() && is_switched_on(table, "filter")) {
    refuse(table, "filter", "where it would take out the rings themselves");
  }
}

}  // namespace

BinnedRequest read_binned(ReductionKind kind, ReductionLayers& layers, ReductionFiles& files, SettingsRecord& record) {
  BinnedReader reader(layers, files, record);
  BinnedRequest request;
  const bool has_radial_axis = kind != ReductionKind::profile && kind != ReductionKind::map;
  if (!has_radial_axis) refuse_what_needs_rings(layers);
  request.statistic = reader.filter();
  read_binning(kind, split_of_filter(request.statistic), layers, record, request);
  request.corrections = reader.corrections();
  request.normalize_by = reader.frame_normalization();
  request.sum_frames = reader.sum_frames();
  if (has_radial_axis) request.background = read_background(request, layers, record);
  if (kind == ReductionKind::peak) {
    request.peak = reader.peak(request.binning.radial.bins);
  } else {
    request.errors = reader.errors(request.statistic);
    request.sums = reader.boolean("sums", false);
  }
  return request;
}

}  // namespace ringstream
