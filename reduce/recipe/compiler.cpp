#include "reduce/recipe/compiler.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "core/errors.hpp"
#include "reduce/geometry/units.hpp"
#include "reduce/recipe/series_reducer.hpp"

namespace ringstream {
namespace {

/// Here polarization reaches 7 % in the plane of the ring.
constexpr double wide_angle_degrees = 15;

Array axis_array(std::string name, const std::string& unit, std::span<const double> values) {
  return {name, DataType::float64, {values.size()}, {std::move(name)}, unit, Buffer::copy_of(values)};
}

bool same_statistic(const Statistic& a, const Statistic& b) {
  if (a.index() != b.index()) return false;
  if (const auto* clip = std::get_if<SigmaClip>(&a)) {
    const auto& other = std::get<SigmaClip>(b);
    return clip->threshold == other.threshold && clip->iterations == other.iterations;
  }
  if (const auto* quantiles = std::get_if<Quantiles>(&a)) {
    const auto& other = std::get<Quantiles>(b);
    return quantiles->low == other.low && quantiles->high == other.high;
  }
  return true;
}

/// It takes the wavelength, which may come only with a series' header.
BinningRequest binning_in_axis_unit(const BinnedRequest& request, std::optional<double> wavelength) {
  BinningRequest binning = request.binning;
  if (request.window_unit.empty()) return binning;
  AxisRequest& axis = binning.radial;
  const auto converted = [&](double written) {
    const double position = convert_position(written, find_unit(request.window_unit), find_unit(axis.unit), wavelength);
    if (std::isfinite(position)) return position;
    throw InputError("its window was written in {}, and {:g} of that has no place in {}; give the window again",
                     request.window_unit, written, axis.unit);
  };
  std::ranges::transform(axis.edges, axis.edges.begin(), converted);
  // d falls as the angle rises.
  std::ranges::sort(axis.edges);
  if (axis.range) {
    const auto [low, high] = std::minmax({converted(axis.range->low), converted(axis.range->high)});
    axis.range = Range{low, high};
  }
  return binning;
}

class ReductionCompiler {
 public:
  ReductionCompiler(std::optional<double> wavelength, PixelTableBuilder& tables)
      : wavelength_(wavelength), tables_(tables) {}

  void add(const Reduction& reduction) {
    Output output{.reduction = &reduction};
    OutputDescription description{.name = reduction.name, .settings_json = reduction.settings_json};
    output.result.plan = channel_index(reduction.channel);
    std::visit([&](const auto& what) { compile(what, output, description); }, reduction.what);
    description.layout = layout_of(output);
    done_.outputs.push_back(std::move(output));
    done_.descriptions.push_back(std::move(description));
  }

  CompiledReductions finish() && {
    for (Output& output : done_.outputs) {
      const auto* binned = std::get_if<BinnedRequest>(&output.reduction->what);
      if (binned && binned->normalize_by.region) output.divisor = find_region(*binned->normalize_by.region);
    }
    warn_of_polarization();
    return std::move(done_);
  }

 private:
  std::size_t channel_index(const std::string& channel) {
    const auto found = std::ranges::find(done_.channels, channel, &ChannelWork::channel);
    const auto index = static_cast<std::size_t>(found - done_.channels.begin());
    if (index == done_.channels.size()) done_.channels.push_back({.channel = channel});
    return index;
  }

  void integrate(const Integration& wanted, ResultPlace& place) {
    std::vector<Integration>& all = done_.channels[place.plan].integrations;
    const auto found = std::ranges::find_if(all, [&](const Integration& one) { return same_arithmetic(one, wanted); });
    place.integration = static_cast<std::size_t>(found - all.begin());
    place.bins = wanted.matrix->bins;
    if (place.integration == all.size()) all.push_back(wanted);
    all[place.integration].sums |= wanted.sums;
    all[place.integration].extrema |= wanted.extrema;
  }

  void compile(const StatisticsRequest& request, const Output& output, OutputDescription& /*description*/) {
    done_.channels[output.result.plan].statistics_cut = request.cut;
  }

  void compile(const RegionsRequest& request, Output& output, OutputDescription& /*description*/) {
    const std::shared_ptr<const SparseMatrix> matrix = tables_.regions(request);
    integrate({.matrix = matrix, .sums = true, .extrema = true}, output.result);

    std::vector<bool> reached(matrix->bins);
    for (const std::uint32_t bin : matrix->bin) reached[bin] = true;
    for (std::size_t index = 0; index < request.regions.size(); ++index) {
      if (reached[index]) continue;
      done_.warnings.push_back(fmt::format("no pixel lies in the region {}.{}; check its ring and unit",
                                           output.reduction->name, request.regions[index].name));
    }
  }

  void compile(const BinnedRequest& request, Output& output, OutputDescription& description) {
    const Binning binning = tables_.binning(binning_in_axis_unit(request, wavelength_));
    const PixelCorrections corrections = tables_.corrections(request.corrections);
    const std::shared_ptr<const SparseMatrix> matrix = tables_.without(binning.matrix, corrections.unusable);
    if (binning.matrix->bin.empty()) {
      done_.warnings.push_back(fmt::format("no unmasked pixel lies in the range of '{}', so it is NaN; its unit is {}",
                                           description.name, request.binning.radial.unit));
    } else if (matrix->bin.empty()) {
      done_.warnings.push_back(
          fmt::format("the flat field or dark frame leaves no pixel in '{}', so it is NaN; a flat must be above zero, "
                      "and both must be finite",
                      description.name));
    }
    integrate({.matrix = matrix,
               .normalization = corrections.normalization,
               .dark = corrections.dark,
               .errors = request.errors,
               .statistic = request.statistic,
               .sums = request.sums || request.sum_frames},
              output.result);

    const bool map = request.binning.kind == BinningRequest::Kind::map;
    const auto add_axis = [&](const std::optional<Axis>& axis, const std::string& name, std::optional<Array>& edges) {
      if (!axis) return;
      output.axes.push_back(axis_array(name, axis->unit, axis->centres));
      if (!request.peak) edges = axis_array(name + "_edges", axis->unit, axis->edges);
    };
    add_axis(binning.azimuthal, map ? "qoop" : "azimuth", description.azimuth_edges);
    add_axis(binning.radial, map ? "qip" : "radial", description.radial_edges);
    if (request.background) add_background(*request.background, binning.radial.value(), output);

    description.row_per_frame = !request.sum_frames;
    description.solid_angle_applied = request.corrections.solid_angle;
    description.polarization = request.corrections.polarization;
    description.normalization_applied = request.corrections.normalization != 1 || request.normalize_by.any();
    description.monitors = request.normalize_by.monitor;
    if (!request.corrections.polarization) unpolarized_ += (unpolarized_.empty() ? "" : ", ") + description.name;
  }

  void add_background(const Background& background, const Axis& axis, Output& output) {
    std::string unit = background.curve.unit;
    if (unit.empty()) {
      // The bins of `radial`, which comes first, tell it for a cake too.
      std::string& told = told_units_[background.origin];
      if (told.empty()) told = unit_told_by_bins(background, axis, wavelength_);
      unit = told;
    }
    output.background = resample_background(background, unit, axis, wavelength_);
    if (output.background->uncovered == 0) return;
    done_.warnings.push_back(fmt::format("the background {} does not reach {} of the {} bins of '{}'; they are NaN",
                                         background.origin, output.background->uncovered, axis.centres.size(),
                                         output.reduction->name));
  }

  [[nodiscard]] RegionPlace find_region(const RegionReference& reference) const {
    for (const Output& output : done_.outputs) {
      const auto* regions = std::get_if<RegionsRequest>(&output.reduction->what);
      if (!regions || output.reduction->name != reference.reduction) continue;
      const std::vector<std::string> names = regions->names();
      const auto found = std::ranges::find(names, reference.region);
      if (found != names.end()) return {output.result, static_cast<std::size_t>(found - names.begin())};
    }
    throw InputError("normalize_by: there is no region '{}' in a reduction '{}'", reference.region,
                     reference.reduction);
  }

  void warn_of_polarization() {
    if (unpolarized_.empty()) return;
    const double degrees = tables_.largest_two_theta() * 180 / std::numbers::pi;
    if (degrees <= wide_angle_degrees) return;
    done_.warnings.push_back(
        fmt::format("polarization is not corrected in {}, although the detector reaches a scattering angle of {:.0f} "
                    "degrees; set --polarization (about 0.99 at a synchrotron)",
                    unpolarized_, degrees));
  }

  std::optional<double> wavelength_;
  PixelTableBuilder& tables_;
  CompiledReductions done_;
  /// The names of the reductions with no polarization correction.
  std::string unpolarized_;
  /// Of the backgrounds that name no unit, by file.
  std::map<std::string, std::string> told_units_;
};

}  // namespace

bool same_arithmetic(const Integration& a, const Integration& b) {
  return a.matrix == b.matrix && a.normalization == b.normalization && a.dark == b.dark && a.errors == b.errors &&
         same_statistic(a.statistic, b.statistic);
}

CompiledReductions compile_reductions(const ReductionRequest& request, std::optional<double> wavelength,
                                      PixelTableBuilder& tables) {
  ReductionCompiler compiler(wavelength, tables);
  for (const Reduction& reduction : request.reductions) {
    try {
      compiler.add(reduction);
    } catch (const InputError& error) {
      throw InputError("reduction '{}': {}", reduction.name, error.what());
    }
  }
  return std::move(compiler).finish();
}

}  // namespace ringstream
