#include "products/binning/binned_product.hpp"

#include <algorithm>
#include <cmath>

#include "products/binning/merged_correlation.hpp"
#include "products/binning/moving_bins.hpp"
#include "products/normalizing/absorption.hpp"
#include "reduce/geometry/units.hpp"

namespace ringstream {
namespace {

/// Without the pixels that the detector itself masks too, as the weights in a saved file are.
auto correlation_in_plan(const std::shared_ptr<const SparseMatrix>& matrix, std::size_t plan) {
  return [matrix, plan, found = std::make_shared<std::shared_ptr<const BinCorrelation>>()](GraphBuilder& graph) {
    if (*found) return *found;
    const Mask& mask = graph.channels[plan].plan.mask;
    return *found = mask == graph.tables.static_mask
                        ? graph.tables.correlation(matrix)
                        : std::make_shared<const BinCorrelation>(correlation_of_bins(*matrix, mask));
  };
}

Array axis_array(std::string name, const std::string& unit, std::span<const double> values) {
  return {name, DataType::float64, {values.size()}, {std::move(name)}, unit, Buffer::copy_of(values)};
}

/// One of the engine's arrays of [frames, bins], under the name that it has among a product's rows.
struct EngineArray {
  const char* name;
  Buffer IntegrationResult::* field;
  DataType type = DataType::float64;
};

/// Gives the `results`, shaped by the axes. For a sum they have no data, and come with the `summands`.
RowSource binned_source(ResultPlace place, std::vector<Array> axes, std::vector<EngineArray> results,
                        std::vector<EngineArray> summands = {}) {
  return [place, axes = std::move(axes), results = std::move(results),
          summands = std::move(summands)](const EngineRows& batch) {
    Rows rows = batch.frames();
    rows.axes.assign(axes.rbegin(), axes.rend());
    if (axes.back().name != "azimuth") rows.unit = axes.back().unit;
    std::vector<std::size_t> shape{batch.size()};
    std::vector<std::string> dims{"frame"};
    for (const Array& axis : axes) {
      shape.push_back(axis.shape.front());
      dims.push_back(axis.name);
    }
    for (const auto& [name, field, type] : results) {
      rows.results.push_back(
          {name, type, shape, dims, "", summands.empty() ? batch.rows_of(place, field, type) : Buffer()});
    }
    for (const auto& [name, field, type] : summands) {
      rows.working.push_back({name, type, shape, dims, "", batch.rows_of(place, field, type)});
    }
    return rows;
  };
}

std::vector<EngineArray> arrays_of_a_frame(bool errors, bool sums) {
  std::vector<EngineArray> arrays{{"intensity", &IntegrationResult::intensity, DataType::float32}};
  if (errors) arrays.push_back({"sigma", &IntegrationResult::sigma, DataType::float32});
  if (sums) arrays.push_back({"sum_signal", &IntegrationResult::signal});
  if (sums) arrays.push_back({"sum_normalization", &IntegrationResult::normalization});
  return arrays;
}

std::vector<EngineArray> arrays_for_a_sum(bool errors) {
  std::vector<EngineArray> arrays{{"signal", &IntegrationResult::signal},
                                  {"normalization", &IntegrationResult::normalization}};
  if (errors) arrays.push_back({"variance", &IntegrationResult::variance});
  return arrays;
}

NodeId add_share_covariance(const CompiledProduct& share, std::size_t curve_bins, GraphBuilder& graph, NodeId node) {
  if (graph.plans_only || (graph.request.motion && graph.request.motion->moves_detector())) return node;
  BinWeights bins = sums_of_bins(graph.channels[share.place->plan].plan, share.place->integration);
  bins.correlation = *share.correlation(graph);
  const auto step = [covariance = share_covariance(bins, curve_bins)](const Rows& input, SeriesContext& /*series*/) {
    Rows rows = input;
    rows.notes.push_back(covariance);
    return rows;
  };
  return graph.add_step(node, stateless_step(step), StepTiming::with_frames);
}

void warn_if_without_pixels(const std::string& name, const std::string& unit, const SparseMatrix& all,
                            const SparseMatrix& usable, GraphBuilder& graph) {
  // One pose says nothing of the others.
  if (values_give_place(graph.request)) return;
  if (all.bin.empty()) {
    graph.warnings.push_back(
        fmt::format("no unmasked pixel lies in the range of '{}', so it is NaN; its unit is {}", name, unit));
  } else if (usable.bin.empty()) {
    graph.warnings.push_back(
        fmt::format("the flat field or dark frame leaves no pixel in '{}', so it is NaN; a flat must be above zero, "
                    "and both must be finite",
                    name));
  }
}

}  // namespace

BinningRequest binning_in_axis_unit(BinningRequest binning, const std::string& window_unit,
                                    std::optional<double> wavelength) {
  if (window_unit.empty()) return binning;
  AxisRequest& axis = binning.radial;
  const auto converted = [&](double written) { return window_position(written, window_unit, axis.unit, wavelength); };
  std::ranges::transform(axis.edges, axis.edges.begin(), converted);
  // d falls as the angle rises.
  std::ranges::sort(axis.edges);
  if (axis.range) {
    const auto [low, high] = std::minmax({converted(axis.range->low), converted(axis.range->high)});
    axis.range = Range{low, high};
  }
  return binning;
}

std::vector<Array> axes_of_binning(const Binning& bins, bool is_map, OutputDescription& description) {
  std::vector<Array> axes;
  const auto add_axis = [&](const std::optional<Axis>& axis, const std::string& name, std::optional<Array>& edges) {
    if (!axis) return;
    axes.push_back(axis_array(name, axis->unit, axis->centres));
    edges = axis_array(name + "_edges", axis->unit, axis->edges);
  };
  add_axis(bins.azimuthal, is_map ? "qoop" : "azimuth", description.azimuth_edges);
  add_axis(bins.radial, is_map ? "qip" : "radial", description.radial_edges);
  return axes;
}

double window_position(double written, const std::string& written_unit, const std::string& axis_unit,
                       std::optional<double> wavelength) {
  const double position = convert_position(written, find_unit(written_unit), find_unit(axis_unit), wavelength);
  if (std::isfinite(position)) return position;
  throw InputError("its window was written in {}, and {:g} of that has no place in {}; give the window again",
                   written_unit, written, axis_unit);
}

CompiledProduct BinnedProduct::compile(const Reduction& reduction, GraphBuilder& graph) const {
  const std::string& name = reduction.name;
  const Binning bins = graph.tables.binning(
      with_ranges_for_all_poses(binning_in_axis_unit(binning_, window_unit_, graph.wavelength), graph));
  const PixelCorrections corrections =
      graph.tables.corrections(with_known_sensor(corrections_for_all_poses(corrections_, graph.request), graph));
  const std::shared_ptr<const SparseMatrix> matrix = graph.tables.without(bins.matrix, corrections.unusable);
  warn_if_without_pixels(name, binning_.radial.unit, *bins.matrix, *matrix, graph);
  const ErrorModel engine_errors = noise_ ? ErrorModel::none : errors_;
  const ResultPlace place = graph.integrate(graph.plan_of(reduction), {.matrix = matrix,
                                                                       .normalization = corrections.normalization,
                                                                       .dark = corrections.dark,
                                                                       .errors = engine_errors,
                                                                       .statistic = statistic_,
                                                                       .sums = sums_});

  CompiledProduct compiled{.description = {.solid_angle_applied = corrections_.solid_angle,
                                           .polarization = corrections_.polarization,
                                           .monitors = normalize_by_.described_monitors()},
                           .place = place,
                           .correlation = correlation_in_plan(matrix, place.plan)};
  const std::vector<Array> axes =
      axes_of_binning(bins, binning_.kind == BinningRequest::Kind::map, compiled.description);
  const bool errors = engine_errors != ErrorModel::none;
  const std::optional<NoiseErrors> noise = noise_ ? std::optional(NoiseErrors(*noise_, place, graph)) : std::nullopt;
  const bool own_axes = has_axis_for_each_frame(binning_, graph.request);
  const auto align = [radial = own_axes ? bins.radial : std::nullopt, find = compiled.correlation,
                      varies = errors || noise](GraphBuilder& of, NodeId node) {
    if (!radial) return node;
    const auto correlation = varies ? find(of) : nullptr;
    return of.add_step(node, step_onto_nominal_axis(*radial, of.wavelength.value(), correlation), StepTiming::apart);
  };

  const auto add_summands = [this, &name, place, axes, align, errors, noise](GraphBuilder& builder) {
    builder.channels[place.plan].plan.integrations[place.integration].sums = true;
    RowSource summands = binned_source(place, axes, arrays_of_a_frame(errors, sums_), arrays_for_a_sum(errors));
    if (noise) summands = noise->with_summands(std::move(summands));
    const NodeId node = add_normalized_source(std::move(summands), normalize_by_, name, builder);
    return align(builder, node);
  };
  const auto add_results = [&](GraphBuilder& builder) {
    std::vector<EngineArray> arrays = arrays_of_a_frame(errors, sums_);
    if (is_share_ && errors) arrays.push_back({"sum_variance", &IntegrationResult::variance});
    RowSource source = binned_source(place, axes, std::move(arrays));
    if (noise) source = noise->with_sigma(std::move(source), is_share_);
    if (own_axes) {
      source = with_axis_for_each_frame(std::move(source), builder.wavelength.value());
      compiled.description.radial_edges.reset();
    }
    const NodeId node = add_normalized_source(std::move(source), normalize_by_, name, builder);
    return tells_covariance_ ? add_share_covariance(compiled, axes.back().shape.front(), builder, node) : node;
  };
  finishing_.compile({add_results, add_summands, bins.radial}, reduction, graph, compiled);
  return compiled;
}

void BinnedProduct::check(const Reduction& reduction, const ReductionRequest& request) const {
  check_frame_normalization(normalize_by_, reduction, request);
  if (request.motion) check_bins_can_follow(binning_, reduction, request);
  if (conversion_varies(window_unit_, binning_.radial.unit, request) && !request.motion->has_own_axes()) {
    throw InputError("reduction '{}': all wavelengths share its axis, so give its window in {} and not in {}",
                     reduction.name, binning_.radial.unit, window_unit_);
  }
  finishing_.check(request);
}

}  // namespace ringstream
