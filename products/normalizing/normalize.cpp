// Divides each frame by beamline values, its exposure, a region's sum or the sample's thickness, and scales it.

#include "products/normalizing/normalize.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/log.hpp"
#include "products/normalizing/absolute_scale.hpp"
#include "products/normalizing/absorption.hpp"
#include "reduce/geometry/units.hpp"
#include "reduce/motion/motion.hpp"
#include "settings/typed_values.hpp"
#include "storage/frames/units.hpp"

namespace ringstream {
namespace {

constexpr double absent_divisor = std::numeric_limits<double>::quiet_NaN();

bool has_monitor_formula(const FrameNormalization& by) {
  return std::ranges::any_of(by.monitor_factors, &FrameFactor::is_formula);
}

/// 1 unless that beamline value has another unit of length.
double millimetres_in_unit_of(const std::string& name, const Rows& rows) {
  const Array* value = rows.find("value_" + name);
  return value == nullptr ? 1 : frames::unit_size(frames::Quantity::length, value->unit).value_or(1e-3) / 1e-3;
}

/// A formula is taken as it is written, since it may convert by itself.
std::vector<double> thicknesses_in_millimetres(const FrameFactor& thickness, const Rows& rows) {
  std::vector<double> numbers = thickness(rows);
  if (thickness.constant()) return numbers;
  const double size = millimetres_in_unit_of(thickness.text(), rows);
  for (double& number : numbers) number *= size;
  return numbers;
}

/// What each row of a batch is divided by, or why it cannot be.
class FrameDivisors {
 public:
  FrameDivisors(const FrameNormalization& by, const Rows& rows)
      : divisors(rows.size(), 1), reasons(rows.size()), rows_(rows) {
    using enum Unnormalized;
    if (by.exposure) include(rows.values<double>("exposure"), exposure);
    // Each is judged alone: without beam two monitors may both read below zero, and their product would pass.
    for (const FrameFactor& factor : by.monitor_factors) include(factor(rows), monitor_not_positive, &factor);
    if (by.region) include(rows.values<double>("region_sum"), region);
    if (by.thickness) include(thicknesses_in_millimetres(*by.thickness, rows), thickness, &*by.thickness);
    if (by.transmission) transmissions = (*by.transmission)(rows);
    // A saved frame that could not be normalized then has nothing to normalize now.
    const std::span<const std::uint8_t> earlier = rows.values<std::uint8_t>(unnormalized_array);
    for (std::size_t row = 0; row < rows.size(); ++row) {
      if (by.transmission && !is_positive_up_to(transmissions[row], most_transmission)) {
        refuse(row, transmission, &*by.transmission);
      }
      if (by.scale) divisors[row] /= *by.scale;
      if (!std::isnormal(divisors[row])) refuse(row, monitor_not_positive, nullptr);
      if (!earlier.empty() && earlier[row] != 0) reasons[row] = earlier[row];
      if (reasons[row] != 0) divisors[row] = absent_divisor;
    }
  }

  /// Of one row that cannot be normalized; it follows "whose".
  [[nodiscard]] std::string explanation(const FrameNormalization& by) const {
    if (refusal_ == Unnormalized::exposure) return "exposure time is unknown or not above zero";
    if (refusal_ == Unnormalized::region) {
      return fmt::format("sum of {} (which needs every unmasked pixel valid) is unknown or not above zero", *by.region);
    }
    if (blamed_ == nullptr) return "divisor is too large or too small";
    if (const std::string name = blamed_->absent_name(rows_, refused.value()); !name.empty()) {
      const bool may_be_formula = !blamed_->is_formula() && name.find('-') != std::string::npos;
      return fmt::format("value {} is unknown{}", name, may_be_formula ? " (a difference needs blanks: a - b)" : "");
    }
    if (refusal_ == Unnormalized::transmission) return fmt::format("{} is not between 0 and 1", blamed_->text());
    return fmt::format(fmt::runtime(blamed_->is_formula() ? "{}, or a factor of it, is not a finite number above zero"
                                                          : "value {} is not a finite number above zero"),
                       blamed_->text());
  }

  std::vector<double> divisors;
  std::vector<std::uint8_t> reasons;
  std::vector<double> transmissions;
  /// The first row that was refused.
  std::optional<std::size_t> refused;

 private:
  void include(std::span<const double> numbers, Unnormalized reason, const FrameFactor* factor = nullptr) {
    for (std::size_t row = 0; row < divisors.size(); ++row) {
      if (!numbers.empty() && numbers[row] > 0 && std::isfinite(numbers[row])) {
        divisors[row] *= numbers[row];
      } else {
        refuse(row, reason, factor);
      }
    }
  }

  void refuse(std::size_t row, Unnormalized reason, const FrameFactor* factor) {
    if (reasons[row] != 0) return;
    if (reason == Unnormalized::monitor_not_positive && factor != nullptr && !factor->absent_name(rows_, row).empty()) {
      reason = Unnormalized::monitor_unknown;
    }
    reasons[row] = static_cast<std::uint8_t>(reason);
    if (refused && *refused < row) return;
    refused = row;
    refusal_ = reason;
    blamed_ = factor;
  }

  const Rows& rows_;
  Unnormalized refusal_ = Unnormalized::no;
  const FrameFactor* blamed_ = nullptr;
};

/// In place of one of that name, which saved rows may have.
template <typename T>
void put_frame_column(std::vector<Array>& arrays, std::string_view name, const std::vector<T>& values) {
  std::erase_if(arrays, [&](const Array& array) { return array.name == name; });
  arrays.push_back(frame_column(std::string(name), values.size(), [&](std::size_t row) { return values[row]; }));
}

Rows normalized(const FrameNormalization& by, const std::optional<VaryingPlate>& plate, const std::string& product,
                const Rows& input, SeriesContext& series) {
  Rows rows = input;
  const FrameDivisors found(by, input);
  const std::vector<double>& divisors = found.divisors;
  put_frame_column(rows.working, "divisor", divisors);
  put_frame_column(rows.notes, unnormalized_array, found.reasons);
  add_monitor_array(by, rows);
  const std::size_t bins = rows.size() == 0 ? 0 : input.values<float>("intensity").size() / rows.size();
  const auto divided = [&](double value, std::size_t row, std::size_t) { return value / divisors[row]; };
  change_values<float>(rows.results, "intensity", bins, divided);
  change_values<float>(rows.results, "sigma", bins, divided);
  change_values<double>(rows.results, "sum_normalization", bins,
                        [&](double sum, std::size_t row, std::size_t) { return sum * divisors[row]; });
  if (plate) plate->correct(rows, found.transmissions);
  for (Array& array : rows.results) {
    if (by.scale && (array.name == "intensity" || array.name == "sigma")) array.unit = absolute_intensity_unit;
  }

  if (found.refused && series.is_first("normalize")) {
    log::warning("'{}' cannot normalize frame {}, whose {}; such frames are NaN, and left out of sums", product,
                 input.values<std::uint64_t>("frame")[*found.refused], found.explanation(by));
  }
  return rows;
}

/// So it is where `standard_thickness` has stood in for the value `thickness`, which the scale's origin records.
bool monitor_needs_millimetres(const FrameNormalization& by, const std::string& product,
                               const ReductionRequest& request) {
  const auto reads_it = [](const FrameFactor& one) { return std::ranges::count(one.value_names(), "thickness") > 0; };
  return std::ranges::any_of(by.monitor_factors, reads_it) &&
         std::ranges::any_of(request.reductions, [&](const Reduction& one) {
           return one.name == product && one.settings_json.find(" mm thick;") != std::string::npos;
         });
}

void read_monitor(ProductSettings& settings, FrameNormalization& by) {
  const NamedNumbers fixed = values_of_standard(settings);
  const SettingsTable& table = settings.find("monitor");
  if (!is_switched_on(table, "monitor")) return;
  by.monitor = table.texts("monitor");
  for (const std::string& text : by.monitor) {
    if (text == "true" || text.empty()) table.refuse("monitor", "the name of a beamline value, a formula, or a list");
    if (std::ranges::count(by.monitor, text) > 1) table.refuse("monitor", "each name once");
    const FrameFactor& factor = by.monitor_factors.emplace_back(
        loading_for_key(table, "monitor", [&] { return FrameFactor(text, false, fixed); }));
    if (!(factor.constant().value_or(1) > 0)) table.refuse("monitor", "a formula that can be above zero");
    factor.note_needs(settings.needs);
  }
  settings.record["monitor"] = one_or_more(by.monitor);
}

void read_normalize_by(ProductSettings& settings, FrameNormalization& by) {
  const SettingsTable& table = settings.find("normalize_by");
  if (!is_switched_on(table, "normalize_by")) return;
  const std::vector<std::string> words = table.texts("normalize_by");
  for (const std::string& word : words) {
    const std::size_t dot = word.find('.');
    if (word == "exposure") {
      by.exposure = settings.needs.exposure = true;
    } else if (dot != std::string::npos && !by.region) {
      by.region = word;
      settings.needs.products.push_back(word.substr(0, dot));
    } else {
      table.refuse("normalize_by", "exposure, one REDUCTION.REGION, or both; a beamline value is named by monitor");
    }
  }
  settings.record["normalize_by"] = words;
}

void read_thickness(ProductSettings& settings, FrameNormalization& by) {
  const SettingsTable& table = settings.find("thickness");
  if (!is_switched_on(table, "thickness") || is_measuring_standard(settings)) return;
  std::string text = table.text("thickness").value();
  // "1mm" would pass for the name of a beamline value.
  if (const auto millimetres = number_in_unit(text, "mm")) text = fmt::to_string(*millimetres);
  by.thickness = loading_for_key(table, "thickness", [&] { return FrameFactor(text, true); });
  const std::optional<double> constant = by.thickness->constant();
  if (text == "true" || (constant && !is_positive_up_to(*constant, 1e30))) {
    table.refuse("thickness", "millimetres above zero, the name of a beamline value, or a formula");
  }
  by.thickness->note_needs(settings.needs);
  settings.record["thickness"] = constant ? nlohmann::json(*constant) : nlohmann::json(text);
}

double unmasked_weight(const Plan& plan, std::size_t integration, std::size_t bin) {
  const SparseMatrix& matrix = *plan.integrations[integration].matrix;
  double weight = 0;
  for (std::size_t pixel = 0; pixel < plan.mask.values.size(); ++pixel) {
    if (plan.mask.values[pixel] != 0) continue;
    for (std::uint32_t entry = matrix.first[pixel]; entry < matrix.first[pixel + 1]; ++entry) {
      if (matrix.bin[entry] == bin) weight += matrix.weight[entry];
    }
  }
  return weight;
}

/// Adds the working array `region_sum` to the source's rows.
RowSource with_region_sum(RowSource source, const std::string& region, const GraphBuilder& graph) {
  const std::size_t dot = region.find('.');
  const CompiledProduct& regions = graph.products.at(region.substr(0, dot));
  // Saved rows bring their own.
  if (!regions.place) return source;
  const std::vector<std::string>& names = regions.description.layout.labels.at("region");
  const auto bin = static_cast<std::size_t>(std::ranges::find(names, region.substr(dot + 1)) - names.begin());
  const ResultPlace place = regions.place.value();
  const double weight = unmasked_weight(graph.channels[place.plan].plan, place.integration, bin);
  return [source = std::move(source), place, bin, weight](const EngineRows& batch) {
    const Buffer sums = batch.rows_of(place, &IntegrationResult::signal, DataType::float64);
    const Buffer weights = batch.rows_of(place, &IntegrationResult::normalization, DataType::float64);
    Rows rows = source(batch);
    rows.working.push_back(frame_column("region_sum", batch.size(), [&](std::size_t row) {
      // A saturated pixel would be missing from the sum, and it is the one that counts most.
      const std::size_t index = row * place.bins + bin;
      return weights.as<double>()[index] > weight - 0.5 ? sums.as<double>()[index] : absent_divisor;
    }));
    return rows;
  };
}

}  // namespace

std::vector<std::string> FrameNormalization::described_monitors() const {
  if (monitor.size() == 1 || !has_monitor_formula(*this)) return monitor;
  return {fmt::format("({})", fmt::join(monitor, ") * ("))};
}

FrameNormalization read_frame_normalization(ProductSettings& settings) {
  FrameNormalization by;
  read_monitor(settings, by);
  read_normalize_by(settings, by);
  read_thickness(settings, by);
  if (std::optional<FrameFactor> plate = read_plate_transmission(settings); plate && !plate->constant()) {
    plate->note_needs(settings.needs);
    by.transmission = std::move(plate);
  }
  by.scale = read_absolute_scale(settings, by);
  return by;
}

void check_frame_normalization(const FrameNormalization& by, const Reduction& reduction,
                               const ReductionRequest& request) {
  if (by.transmission && values_give_wavelength(request) && !request.motion->has_own_axes() &&
      std::ranges::any_of(reduction.needs.units,
                          [](const std::string& unit) { return needs_wavelength(find_unit(unit).quantity); })) {
    throw InputError(
        "reduction '{}': its bins lie at other angles at each wavelength; for plate_transmission use 2th_deg",
        reduction.name);
  }
  if (!by.region) return;
  std::set<std::string> known;
  for (const Reduction& other : request.reductions) {
    for (const std::string& region : other.product->parts()) known.insert(other.name + "." + region);
    // Whether a region's sum lacks a pixel is told by how many it has, and a ring has others at each pose.
    const bool varies = request.motion && request.motion->has_plan_for_each_pose() && !other.needs.units.empty();
    if (varies && by.region->starts_with(other.name + ".")) {
      throw InputError("reduction '{}': the rings of '{}' change with the pose; normalize by a reduction without rings",
                       reduction.name, other.name);
    }
  }
  if (known.contains(*by.region)) return;
  throw InputError("reduction '{}': normalize_by is '{}'; expected REDUCTION.REGION, {}", reduction.name, *by.region,
                   known.empty() ? "but no reduction has regions" : "such as " + *known.begin());
}

std::vector<double> frame_divisors(const FrameNormalization& by, const Rows& rows) {
  return FrameDivisors(by, rows).divisors;
}

void add_monitor_array(const FrameNormalization& by, Rows& rows) {
  if (!has_monitor_formula(by)) return;
  std::vector<double> product(rows.size(), 1);
  for (const FrameFactor& factor : by.monitor_factors) {
    std::ranges::transform(product, factor(rows), product.begin(), std::multiplies{});
  }
  put_frame_column(rows.notes, "monitor", product);
}

NodeId add_normalized_source(RowSource source, const FrameNormalization& by, const std::string& product,
                             GraphBuilder& graph) {
  if (by.region) source = with_region_sum(std::move(source), *by.region, graph);
  const NodeId node = graph.add_source(std::move(source));
  if (!by.any()) return node;
  std::optional<VaryingPlate> plate;
  if (by.transmission) plate.emplace(graph.nodes[node].layout, graph.wavelength);
  const bool needs_millimetres = monitor_needs_millimetres(by, product, graph.request);
  const auto step = [by, plate, product, needs_millimetres](const Rows& rows, SeriesContext& series) {
    if (needs_millimetres && millimetres_in_unit_of("thickness", rows) != 1) {
      throw InputError(
          "the value thickness in the monitor is in {}, and standard_thickness in mm; take it out of the monitor, and "
          "set thickness = \"thickness\"",
          rows.find("value_thickness")->unit);
    }
    return normalized(by, plate, product, rows, series);
  };
  return graph.add_step(node, stateless_step(step), StepTiming::with_frames);
}

}  // namespace ringstream
