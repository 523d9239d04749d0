#include "server/control/last_series.hpp"

#include <algorithm>

#include "core/log.hpp"
#include "products/background/background.hpp"

namespace ringstream::control {
namespace {

/// Nobody may ever ask for a series' mean, so a long one must not pay for it. This many take some ten milliseconds.
constexpr std::uint64_t most_averaged_numbers = std::uint64_t{1} << 23U;

bool says_last_series(const Json* value) {
  return value != nullptr && value->size() == 1 && !value->is_object() && value->front() == last_series_word;
}

void find_new_last_series(Json& table, const std::string& prefix, const Json& in_force, std::vector<Json*>& found) {
  if (!table.is_object()) return;
  if (table.contains("background") && says_last_series(&table["background"]) &&
      !says_last_series(find_path(in_force, prefix + "background"))) {
    found.push_back(&table["background"]);
  }
  for (const char* group : {"detectors", "reductions"}) {
    if (prefix.find(group) != std::string::npos || !table.contains(group) || !table[group].is_object()) continue;
    for (const auto& [name, inner] : table[group].items()) {
      find_new_last_series(inner, fmt::format("{}{}.{}.", prefix, group, name), in_force, found);
    }
  }
}

}  // namespace

std::optional<Measurement> describe_if_curve(const OutputDescription& output, const std::string& all_settings) {
  if (find_array(output.layout, "intensity") == nullptr) return std::nullopt;
  Measurement one = Measurement::described_by(output, all_settings);
  if (one.radial.centres.empty() || !one.settings.contains("solid_angle")) return std::nullopt;
  return one;
}

void LastSeries::begin(const SeriesStart& start) {
  start_ = start;
  numbers_.clear();
  parts_.begin(start.id.run);
}

void LastSeries::use_recipe(const std::shared_ptr<const Recipe>& recipe, std::uint64_t /*config*/) {
  close_averages();
  std::vector<Measurement> all;
  for (const OutputDescription& output : recipe->outputs()) {
    if (auto one = describe_if_curve(output, recipe->provenance().settings_json)) all.push_back(std::move(*one));
  }
  // Which frames a sum leaves out is known only after they have passed.
  const bool sums_choose = std::ranges::any_of(all, [](const Measurement& one) {
    return one.is_of_sums && (one.settings.contains("keep") || one.settings.contains("reject_outliers"));
  });
  for (Measurement& one : all) {
    const std::size_t bins = one.radial.centres.size() * std::max<std::size_t>(one.azimuth.size(), 1);
    if (!one.is_of_sums && (sums_choose || start_.expected.value_or(0) > most_averaged_numbers / bins)) continue;
    one.detector = detector_;
    one.origin = fmt::format("series {} of {}", start_.id.series, start_.started);
    running_.try_emplace(one.reduction, Running{RowAverage(one), bins});
  }
}

void LastSeries::add(std::span<const FrameInfo> /*frames*/, std::span<const Patterns> patterns) {
  for (const Patterns& rows : patterns) {
    const auto found = running_.find(rows.name);
    if (found == running_.end()) continue;
    std::uint64_t& numbers = numbers_[rows.name];
    numbers += row_count(rows) * found->second.bins;
    if (numbers <= most_averaged_numbers) found->second.average.add(rows);
  }
}

void LastSeries::close_averages() {
  for (const auto& [name, running] : std::exchange(running_, {})) parts_.add(running.average.mean());
}

void LastSeries::end(SeriesEnd& end) {
  close_averages();
  parts_.begin({});
  if (end.counts.reduced == 0) return;
  std::vector<Measurement> all = parts_.ended();
  std::erase_if(all, [&](const Measurement& one) { return numbers_[one.reduction] > most_averaged_numbers; });
  const std::scoped_lock lock(mutex_);
  ended_ = Ended{end.id.series, std::move(all)};
}

std::optional<LastSeries::Ended> LastSeries::ended() const {
  const std::scoped_lock lock(mutex_);
  return ended_;
}

void hold_last_series(Json& patch, const Json& in_force, std::span<const std::shared_ptr<LastSeries>> sources,
                      const std::function<std::string(const std::string&, const std::string&)>& store) {
  std::vector<Json*> places;
  find_new_last_series(patch, "", in_force, places);
  if (places.empty()) return;
  std::optional<std::uint64_t> series;
  std::vector<Measurement> all;
  for (const std::shared_ptr<LastSeries>& source : sources) {
    std::optional<LastSeries::Ended> ended = source->ended();
    if (!ended) continue;
    if (!series) series = ended->series;
    std::ranges::move(ended->measurements, std::back_inserter(all));
  }
  if (!series) {
    log::warning(
        "no series has ended that could be held as the background, so each series will have the one before it");
    return;
  }
  if (all.empty()) {
    throw InputError(
        "series {} has left no mean to hold as the background, since it was too long or has no pattern; name its saved "
        "file, or set sum_frames before the next",
        *series);
  }
  const std::string file = store(fmt::format("series_{}.json", *series), measurements_as_text(all));
  for (Json* place : places) *place = file;
}

}  // namespace ringstream::control
