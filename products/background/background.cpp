// Reads the settings of a background, and the files that they name.

#include "products/background/background.hpp"

#include <algorithm>
#include <cmath>

#include "core/text_file.hpp"
#include "products/background/background_step.hpp"
#include "products/background/measurement_scale.hpp"
#include "products/settings/files.hpp"

namespace ringstream {
namespace {

NodeId add_subtraction(Subtraction subtraction, GraphBuilder& graph, NodeId node) {
  for (const std::string& warning : subtraction.warnings()) {
    if (std::ranges::count(graph.warnings, warning) == 0) graph.warnings.push_back(warning);
  }
  return graph.add_step(node, stateless_step(std::move(subtraction)), StepTiming::with_frames);
}

/// The table of `background`, and what the keys beside it say.
struct BackgroundSettings {
  explicit BackgroundSettings(ProductSettings& settings)
      : product(settings),
        table(settings.find("background")),
        locations(table.texts("background")),
        trusted(about_it("trust_background").get<bool>(declared_key("trust_background"))) {}

  /// What the top level says of its own background does not hold for another.
  const SettingsTable& about_it(std::string_view key) {
    const bool is_another = &table != &product.request.top && is_switched_on(product.request.top, "background");
    return is_another ? product.find_in_table(key) : product.find(key);
  }

  BackgroundScale read_scale() {
    constexpr std::string_view key = "background_scale";
    const SettingsTable& own = about_it(key);
    const ValueFormula formula = loading_for_key(own, key, [&] { return ValueFormula(own.text(key).value_or("1")); });
    if (own.has(key) && own.json().at(key).is_boolean()) own.refuse(key, "a number, or a formula of beamline values");
    if (!formula.is_constant()) {
      std::ranges::copy(formula.value_names(), std::back_inserter(product.needs.values));
      product.needs.exposure = product.needs.exposure || formula.reads_exposure();
      product.record[key] = formula.text();
      return {.by_values = formula};
    }
    if (!(std::abs(formula.constant()) <= 1e30)) own.refuse(key, "a number from -1e30 to 1e30");
    product.record[key] = formula.constant();
    return {.constant = formula.constant()};
  }

  /// `unit` is empty if the file tells none.
  std::string checked_unit(const std::string& unit) {
    const std::optional<std::string> stated = read_radial_unit(about_it("background_unit"), "background_unit");
    if (stated && !unit.empty() && unit != *stated) {
      about_it("background_unit")
          .refuse("background_unit", fmt::format("{}, as the header of {} says", unit, locations.front()));
    }
    return stated.value_or(unit);
  }

  void refuse_differences(const std::string& origin, const std::string& differences) const {
    if (trusted || differences.empty()) return;
    table.fail("background",
               fmt::format("{}: {} was normalized in another way, as its header says: {}; reduce both alike, or set "
                           "trust_background if they are on one scale all the same",
                           table.where("background"), origin, differences));
  }

  ProductSettings& product;
  const SettingsTable& table;
  const std::vector<std::string> locations;
  const bool trusted;
};

class TextBackground final : public Background {
 public:
  explicit TextBackground(BackgroundSettings& settings)
      : field_(settings.table.field("background")), scale_(settings.read_scale()) {
    const std::string& origin = curves_.origin = settings.locations.front();
    std::string& text = settings.product.needs.background_text;
    loading_for_key(settings.table, "background", [&] {
      text = read_text_file(origin);
      curves_.slices = {parse_curve(text, origin)};
    });
    const nlohmann::json here = settings_so_far(settings.product);
    const nlohmann::json& there = settings_there_ = settings_in_header(text);
    settings.refuse_differences(origin, scale_differences_in_header(text, here));
    if (there.empty() && here.contains("absolute_scale") && !settings.trusted) {
      settings.table.fail("background", fmt::format("{}: nothing tells whether {} is on the absolute scale; set "
                                                    "trust_background if it is, or name a result file or raw frames",
                                                    settings.table.where("background"), origin));
    }
    factor_ = factor_between_scales(there, here);
    curves_.unit = settings.checked_unit(curves_.slices.front().unit);
    if (curves_.unit.empty() && origin.ends_with(".qye")) curves_.unit = "q_A^-1";
    if (!curves_.unit.empty()) settings.product.record["background_unit"] = curves_.unit;
  }

  [[nodiscard]] std::size_t points() const override { return curves_.slices.front().position.size(); }

  void check(const ReductionRequest& request) const override {
    // The bins can tell it only if they are known before the first series, and stay as they are.
    const bool bins_are_fixed =
        request.geometry && expected_shape(request) && request.trust != Trust::header_wavelength;
    if (!bins_are_fixed && curves_.unit.empty()) blaming(field_, [&] { curves_.refuse_without_unit(); });
  }

  [[nodiscard]] BackgroundSteps compile(const Axis& axis, const Reduction& reduction,
                                        GraphBuilder& graph) const override {
    const Subtraction subtraction = blaming(field_, [&] {
      BackgroundCurves curves = curves_;
      if (curves.unit.empty()) {
        // The bins of `radial`, which comes first, tell it for a cake too.
        std::string& told = graph.findings["the unit of " + curves.origin];
        if (told.empty()) told = curves.unit_told_by_bins(axis, graph.wavelength);
        curves.unit = told;
      }
      curves.correlation = correlation_of_neighbours(curves, settings_there_, axis, graph);
      return Subtraction(std::move(curves), scale_, factor_, axis, reduction.name, graph.request, graph.wavelength);
    });
    return {.before_sum = scale_.before_sum(reduction.name), .subtract = std::bind_front(add_subtraction, subtraction)};
  }

 private:
  std::string field_;
  BackgroundScale scale_;
  BackgroundCurves curves_;
  /// In its header; empty unless we wrote it.
  nlohmann::json settings_there_;
  double factor_ = 1;
};

class MeasuredBackground final : public Background {
 public:
  explicit MeasuredBackground(BackgroundSettings& settings)
      : field_(settings.table.field("background")),
        scale_(settings.read_scale()),
        here_(settings_so_far(settings.product)) {
    const SettingsTable& table = settings.product.find("channel");
    channels_ = is_switched_on(table, "channel") ? table.texts("channel") : std::vector<std::string>{""};
    for (const std::string& channel : channels_) {
      std::optional<Measurement> found = load_measurement(settings.product, "background", true, lack_, channel);
      if (!found) return;
      settings.refuse_differences(found->origin, scale_differences(found->settings, here_));
      settings.checked_unit(found->radial.unit);
      measurements_.push_back(std::move(*found));
    }
    settings.product.needs.background_text = measurements_as_text(measurements_);
  }

  MeasuredBackground(Measurement measurement, BackgroundSettings& settings)
      : field_(settings.table.field("background")),
        scale_(settings.read_scale()),
        here_(measurement.settings),
        measurements_{std::move(measurement)} {
    settings.product.needs.background_text = measurements_as_text(measurements_);
  }

  [[nodiscard]] std::size_t points() const override {
    return measurements_.empty() ? 0 : measurements_.front().radial.centres.size();
  }

  [[nodiscard]] BackgroundSteps compile(const Axis& axis, const Reduction& reduction,
                                        GraphBuilder& graph) const override {
    // Not before, since a detector reads the table of a merged reduction too, and subtracts nothing from its share.
    if (!lack_.empty()) throw SettingError(field_, "the background " + lack_);
    const auto channel = static_cast<std::size_t>(std::ranges::find(channels_, reduction.channel) - channels_.begin());
    const Measurement& measurement = measurements_[channel < channels_.size() ? channel : 0];
    const Subtraction subtraction = blaming(field_, [&] {
      BackgroundCurves curves = BackgroundCurves::of(measurement);
      curves.correlation = correlation_of_neighbours(measurement, axis, graph);
      return Subtraction(std::move(curves), scale_, factor_between_scales(measurement.settings, here_), axis,
                         reduction.name, graph.request, graph.wavelength);
    });
    const auto subtract = [this, subtraction, &measurement](GraphBuilder& builder, NodeId node) {
      Subtraction own = subtraction;
      blaming(field_, [&] { own.compare_with(measurement, builder.nodes[node].layout); });
      return add_subtraction(std::move(own), builder, node);
    };
    return {.before_sum = scale_.before_sum(reduction.name), .subtract = subtract};
  }

 private:
  std::string field_;
  BackgroundScale scale_;
  nlohmann::json here_;
  std::vector<std::string> channels_;
  /// By channel.
  std::vector<Measurement> measurements_;
  std::string lack_;
};

std::shared_ptr<const Background> background_while_measuring(ProductSettings& settings) {
  const std::shared_ptr<Measuring>& measuring = settings.request.inputs.measuring;
  for (const SettingKey& key : background_keys()) settings.find(key.name);
  if (settings.find(measuring->key).texts(measuring->key) != measuring->locations) return nullptr;
  measuring->reductions.insert(settings.name);
  return background_being_measured(measuring);
}

}  // namespace

std::span<const SettingKey> background_keys() {
  using enum SettingKey::Kind;
  using enum SettingKey::Scope;
  // clang-format off
  static constexpr SettingKey keys[] = {
      {.name = "background", .kind = paths, .value_name = "FILE|last",
       .help = "Subtract a text curve, the mean of results or raw frames, or the last series; may be repeated",
       .scope = inherited, .label = "Background",
       .manual = "One or more result files or raw inputs, which are averaged; a text curve; or `last`, the series that "
                 "has just ended"},
      {.name = "background_scale", .kind = value, .value_name = "X|FORMULA",
       .help = "Multiplies the background: a number, or a formula of beamline values", .preset = "1",
       .scope = inherited, .enabled_by = "set background"},
      {.name = "background_unit", .kind = value, .value_name = "U", .help = "The background's radial unit",
       .if_unset = "as its file says", .scope = inherited, .label = "Background's unit", .about_files = true,
       .manual = "The radial unit of a text curve that names none. It must not contradict the file",
       .enabled_by = "set background"},
      {.name = "trust_background", .kind = boolean,
       .help = "Subtract it although it was normalized in another way", .scope = inherited,
       .label = "Trust background", .about_files = true, .enabled_by = "set background"},
  };
  // clang-format on
  return keys;
}

std::shared_ptr<const Background> Background::of(Measurement measurement, ProductSettings& settings) {
  BackgroundSettings own(settings);
  return std::make_shared<const MeasuredBackground>(std::move(measurement), own);
}

std::shared_ptr<const Background> Background::read(ProductSettings& settings) {
  if (settings.request.inputs.measuring) return background_while_measuring(settings);
  if (!is_switched_on(settings.find("background"), "background")) return nullptr;
  BackgroundSettings own(settings);
  if (own.trusted) settings.record["trust_background"] = true;
  if (own.locations.size() == 1 && own.locations.front() == last_series_word) {
    settings.record["background"] = last_series_word;
    return background_of_last_series(own.read_scale(), own.trusted);
  }
  settings.record["background"] = one_or_more(absolute_locations(own.locations));
  const auto other = std::ranges::find_if_not(own.locations, names_measurement);
  if (other == own.locations.end()) return std::make_shared<const MeasuredBackground>(own);
  if (own.locations.size() == 1) return std::make_shared<const TextBackground>(own);
  std::error_code ignored;
  const bool is_absent = *other != last_series_word && !std::filesystem::exists(*other, ignored);
  own.table.fail(
      "background",
      fmt::format("{}: {} {}", own.table.where("background"), *other,
                  is_absent ? "does not exist" : "must stand alone; only result files and raw frames are averaged"));
}

}  // namespace ringstream
