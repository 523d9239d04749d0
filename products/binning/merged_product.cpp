#include "products/binning/merged_product.hpp"

#include <algorithm>
#include <cmath>

#include "products/binning/moving_bins.hpp"
#include "products/normalizing/absolute_scale.hpp"
#include "reduce/geometry/ruler.hpp"
#include "settings/merge_patch.hpp"

namespace ringstream {
namespace {

const BinnedProduct& mergeable_product(const Reduction& reduction) {
  if (const auto* binned = dynamic_cast<const BinnedProduct*>(reduction.product.get())) return *binned;
  throw InputError(
      "only a pattern, a cake, a profile or a map can merge detectors; for a peak or a sum of the merged result, name "
      "that as the input");
}

/// Whether its pixels are known before the first frame, and stay where they are.
bool stands_still(const ReductionRequest& request) {
  return request.geometry && expected_shape(request) && !request.motion;
}

/// Of the centres of all pixels, masked or not, as `MultiGeometry` takes it.
Range common_extent(std::span<const MergedProduct::Member> members, const std::string& unit, ThreadPool& pool) {
  Range extent{.low = HUGE_VAL, .high = -HUGE_VAL};
  for (const MergedProduct::Member& member : members) {
    const ReductionRequest& request = *member.request;
    PixelMap map(request.geometry.value(), expected_shape(request).value(), false, pool);
    for (const double position : map.centres(unit).values) {
      if (std::isfinite(position)) extent = {std::min(extent.low, position), std::max(extent.high, position)};
    }
  }
  return extent;
}

/// One beam has one wavelength, so a detector that keeps its calibration's would put its pixels in the wrong bins.
void check_all_follow_the_wavelength(std::span<const MergedProduct::Member> members, const BinningRequest& binning) {
  if (binning.kind == BinningRequest::Kind::profile && !binning.radial.range) return;
  if (!needs_wavelength(find_unit(binning.radial.unit).quantity)) return;
  const auto follows = [](const MergedProduct::Member& one) {
    return one.request->motion && one.request->motion->wavelength;
  };
  const auto moving = std::ranges::find_if(members, follows);
  const auto fixed = std::ranges::find_if_not(members, follows);
  if (moving == members.end() || fixed == members.end()) return;
  throw InputError("detector '{}' follows the wavelength and '{}' does not; give it energy_from or wavelength_from too",
                   moving->request->detector, fixed->request->detector);
}

Axis axis_over_range(const AxisRequest& axis) {
  const Unit& unit = find_unit(axis.unit);
  if (!axis.edges.empty()) return Ruler::with_edges(unit, axis.edges).axis();
  if (axis.logarithmic) return Ruler::logarithmic(unit, axis.range.value(), axis.bins).axis();
  return Ruler::over_range(unit, axis.range.value(), axis.bins).axis();
}

/// The axes that `PixelMap::bin` gives each detector, since all ranges are stated.
Binning common_axes(const BinningRequest& request) {
  Binning bins;
  if (request.kind != BinningRequest::Kind::profile) bins.radial = axis_over_range(request.radial);
  if (request.first_slice_centre) {
    const AxisRequest& slices = request.azimuthal;
    bins.azimuthal = Ruler::centred_slices(find_unit(slices.unit), *request.first_slice_centre, slices.bins).axis();
  } else if (request.kind != BinningRequest::Kind::pattern) {
    bins.azimuthal = axis_over_range(request.azimuthal);
  }
  return bins;
}

/// The sums of some merged rows, each [rows, bins].
struct MergedSums {
  MergedSums(std::size_t rows, std::size_t row_bins, bool errors, bool noise)
      : bins(row_bins),
        signal(zeros(rows)),
        normalization(zeros(rows)),
        variance(zeros(errors ? rows : 0)),
        least_variance(zeros(errors && noise ? rows : 0)) {}

  /// False if the detector lacks the frame, or could not normalize or correct it.
  [[nodiscard]] bool add(std::size_t row, const ShareRow& from, const std::string& share_name) const {
    if (!from.shares) return false;
    const auto share = std::ranges::find(*from.shares, share_name, &Patterns::name);
    if (share == from.shares->end()) return false;
    const auto part = [&](std::string_view name) {
      return find_array(*share, name)->data.as<const double>().subspan(from.row * bins, bins);
    };
    if (std::isnan(part("sum_normalization").front())) return false;
    const auto add_to = [&](const Buffer& sums, std::string_view name) {
      const std::span<double> into = sums.as<double>().subspan(row * bins, bins);
      std::ranges::transform(into, part(name), into.begin(), std::plus{});
    };
    add_to(signal, "sum_signal");
    add_to(normalization, "sum_normalization");
    if (!variance.empty()) add_to(variance, "sum_variance");
    if (!least_variance.empty()) {
      add_to(least_variance, find_array(*share, "sum_least_variance") ? "sum_least_variance" : "sum_variance");
    }
    return true;
  }

  /// `dividend(sum, normalization)` over the normalization, as float32. NaN in a bin without a pixel.
  template <typename Dividend>
  [[nodiscard]] Buffer divided(const Buffer& sums, const Dividend& dividend) const {
    Buffer ratios = Buffer::allocate(sums.size() / 2);
    std::ranges::transform(
        sums.as<double>(), normalization.as<double>(), ratios.as<float>().begin(), [&](double sum, double weight) {
          return weight == 0 ? blank_value<float>() : static_cast<float>(dividend(sum, weight) / weight);
        });
    return ratios;
  }

  /// That of one row alone, which is never below its least.
  [[nodiscard]] Buffer stated_variance() const {
    if (least_variance.empty()) return variance;
    Buffer raised = Buffer::allocate(variance.size());
    std::ranges::transform(variance.as<double>(), least_variance.as<double>(), raised.as<double>().begin(),
                           [](double sum, double least) { return std::max(sum, least); });
    return raised;
  }

  [[nodiscard]] Buffer zeros(std::size_t rows) const {
    Buffer values = Buffer::allocate(rows * bins * sizeof(double));
    std::ranges::fill(values.as<double>(), 0);
    return values;
  }

  std::size_t bins;
  Buffer signal;
  Buffer normalization;
  Buffer variance;
  Buffer least_variance;
};

std::uint8_t unnormalized_in_share(const ShareRow& from, const std::string& share_name) {
  if (!from.shares) return 0;
  const auto share = std::ranges::find(*from.shares, share_name, &Patterns::name);
  const Array* reasons = share == from.shares->end() ? nullptr : find_array(*share, unnormalized_array);
  return reasons == nullptr ? 0 : reasons->data.as<const std::uint8_t>()[from.row];
}

Array covariance_in_share(const EngineRows& batch, std::size_t place, const std::string& share_name) {
  for (std::size_t row = 0; row < batch.size(); ++row) {
    const ShareRow& from = batch.shares(row)[place];
    if (!from.shares) continue;
    const auto share = std::ranges::find(*from.shares, share_name, &Patterns::name);
    const Array* told = share == from.shares->end() ? nullptr : find_array(*share, share_covariance_array);
    if (told != nullptr) return *told;
  }
  return {.name = std::string(share_covariance_array)};
}

}  // namespace

MergedProduct::MergedProduct(const Reduction& asked, std::span<const Member> members, ThreadPool& pool)
    : common_(mergeable_product(asked)) {
  if (!Integration{.errors = common_.errors_, .statistic = common_.statistic_}.linear()) {
    throw InputError(
        "a filter and azimuthal errors need all pixels of a bin together, which several detectors cannot give; set "
        "filter = false, and errors to none, counting or poisson");
  }
  // Each detector has its own.
  common_.corrections_.flat = common_.corrections_.dark = {};
  std::optional<double> wavelength;
  for (const Member& member : members) {
    if (has_axis_for_each_frame(common_.binning_, *member.request)) {
      throw InputError("the axis of detector '{}' moves with the wavelength; set common_axis, or bin in 2th_deg",
                       member.request->detector);
    }
    places_.push_back(member.index);
    detectors_.push_back(member.request->detector);
    if (!wavelength && member.request->geometry) wavelength = member.request->geometry->wavelength;
  }
  const std::string scales = note_own_settings(members, asked.name);
  BinningRequest& binning = common_.binning_;
  binning = binning_in_axis_unit(binning, std::exchange(common_.window_unit_, {}), wavelength);
  check_all_follow_the_wavelength(members, binning);
  find_common_ranges(members, pool);
  check_binning(binning);
  find_correlation(members);

  nlohmann::json record = nlohmann::json::parse(asked.settings_json);
  record["detectors"] = detectors_;
  if (!scales.empty()) record["absolute_scale_origin"] = scales;
  check_merged_background_scale(record, asked.needs.background_text);
  if (binning.kind != BinningRequest::Kind::map) {
    if (const auto& range = binning.radial.range) record["range"] = {range->low, range->high};
    if (const auto& range = binning.azimuthal.range) record["azimuth_range"] = {range->low, range->high};
  }
  settings_json_ = control::json_text(record);
  share_name_ = asked.name + settings_json_;
}

std::string MergedProduct::note_own_settings(std::span<const Member> members, const std::string& name) {
  std::vector<std::string> unscaled;
  std::string scales;
  for (const Member& member : members) {
    const auto own = std::ranges::find(member.request->reductions, name, &Reduction::name);
    if (own == member.request->reductions.end())
      throw InputError("it is switched off for detector '{}'", member.request->detector);
    const BinnedProduct& product = mergeable_product(*own);
    normalizes_ = normalizes_ || product.normalize_by_.any();
    has_noise_ = has_noise_ || product.noise_;
    if (const std::optional<double> scale = product.normalize_by_.scale) {
      scales += fmt::format("{}{:.6g} for {}", scales.empty() ? "" : ", ", *scale, member.request->detector);
    } else {
      unscaled.push_back(member.request->detector);
    }
  }
  if (!unscaled.empty() && unscaled.size() < members.size()) {
    throw InputError("detector '{}' has no absolute_scale, and another has; give each its own", unscaled.front());
  }
  // Each share is scaled by its own factor.
  if (unscaled.empty()) common_.normalize_by_.scale = 1;
  return scales;
}

void MergedProduct::find_common_ranges(std::span<const Member> members, ThreadPool& pool) {
  using enum BinningRequest::Kind;
  BinningRequest& binning = common_.binning_;
  if (binning.kind == map && (!binning.radial.range || !binning.azimuthal.range)) {
    throw InputError("a map of several detectors needs qip_range and qoop_range");
  }
  const auto unplaced = std::ranges::find_if(members, [](const Member& one) { return !stands_still(*one.request); });
  if (binning.kind != profile && !binning.radial.range && binning.radial.edges.empty()) {
    if (binning.radial.logarithmic) throw InputError("logarithmic bins of several detectors need a range");
    if (unplaced != members.end()) {
      throw InputError("it needs a range, since detector '{}' has no fixed calibration that states its shape",
                       unplaced->request->detector);
    }
    binning.radial.range = common_extent(members, binning.radial.unit, pool);
  }
  if (binning.kind == pattern || binning.azimuthal.range || binning.first_slice_centre) return;
  binning.azimuthal.range =
      unplaced == members.end() ? common_extent(members, binning.azimuthal.unit, pool) : Range{-180, 180};
}

void MergedProduct::find_correlation(std::span<const Member> members) {
  const bool are_calibrated =
      std::ranges::all_of(members, [](const Member& one) { return one.request->geometry.has_value(); });
  std::vector<ReductionRequest> at_rest;
  for (const Member& member : members) {
    const ReductionRequest& request = *member.request;
    const bool moves = request.motion && request.motion->moves_detector();
    if (!moves && !are_calibrated) continue;
    if (!moves && expected_shape(request)) {
      at_rest.push_back(request);
    } else if (!moving_pixels_) {
      moving_pixels_ = MovingPixels::of(request.geometry.value(), request.motion.get());
    }
  }
  const BinningRequest& binning = common_.binning_;
  if (are_calibrated) correlation_ = std::make_shared<MergedCorrelation>(std::move(at_rest), binning);
  common_.tells_covariance_ =
      !are_calibrated && binning.split != Split::none && binning.kind != BinningRequest::Kind::map;
}

Reduction MergedProduct::share_of(Reduction own) const {
  auto share = std::make_shared<BinnedProduct>(common_);
  const BinnedProduct& corrected = mergeable_product(own);
  share->normalize_by_ = corrected.normalize_by_;
  share->corrections_ = corrected.corrections_;
  share->corrections_.solid_angle = common_.corrections_.solid_angle;
  // A detector's absolute scale is that of its own pattern, and has the size of its pixels in it.
  share->corrections_.absolute_solid_angle = !corrected.normalize_by_.scale;
  share->noise_ = common_.errors_ == ErrorModel::none ? std::nullopt : corrected.noise_;
  share->finishing_ = {};
  share->sums_ = share->is_share_ = own.is_share = true;
  own.product = std::move(share);
  own.output = share_name_;
  own.needs.background_text.clear();
  own.needs.units = {common_.binning_.radial.unit};
  return own;
}

Rows MergedProduct::merged_rows(const std::vector<Array>& axes, const EngineRows& batch) const {
  Rows rows = batch.frames();
  rows.axes.assign(axes.rbegin(), axes.rend());
  if (axes.back().name != "azimuth") rows.unit = axes.back().unit;
  Array like{.shape = {batch.size()}, .dims = {"frame"}};
  std::size_t bins = 1;
  for (const Array& axis : axes) {
    bins *= like.shape.emplace_back(axis.shape.front());
    like.dims.push_back(axis.name);
  }

  const bool errors = common_.errors_ != ErrorModel::none;
  const MergedSums sums(batch.size(), bins, errors, has_noise_);
  std::vector<std::uint8_t> included;
  std::vector<std::uint8_t> reasons;
  for (std::size_t row = 0; row < batch.size(); ++row) {
    bool any = false;
    for (const std::size_t place : places_) {
      included.push_back(sums.add(row, batch.shares(row)[place], share_name_) ? 1 : 0);
      if (normalizes_) reasons.push_back(unnormalized_in_share(batch.shares(row)[place], share_name_));
      any = any || included.back() != 0;
    }
    // That keeps the frame out of sums.
    if (!any) std::ranges::fill(sums.normalization.as<double>().subspan(row * bins, bins), blank_value<double>());
  }
  rows.notes.push_back({std::string(included_array),
                        DataType::uint8,
                        {batch.size(), places_.size()},
                        {"frame", "detector"},
                        "",
                        Buffer::copy_of<std::uint8_t>(included)});
  if (normalizes_) {
    rows.notes.push_back({std::string(unnormalized_array), DataType::uint8, rows.notes.back().shape,
                          rows.notes.back().dims, "", Buffer::copy_of<std::uint8_t>(reasons)});
  }
  add_monitor_array(common_.normalize_by_, rows);
  rows.labels["detector"] = detectors_;

  const auto binned = [&](const char* name, const Buffer& data, DataType type = DataType::float64) {
    return Array{name, type, like.shape, like.dims, "", data};
  };
  const auto as_it_is = [](double signal, double /*weight*/) { return signal; };
  const auto root = [](double variance, double weight) { return std::copysign(std::sqrt(variance), weight); };
  rows.results = {binned("intensity", sums.divided(sums.signal, as_it_is), DataType::float32)};
  rows.working = {binned("signal", sums.signal), binned("normalization", sums.normalization)};
  if (errors) {
    rows.results.push_back(binned("sigma", sums.divided(sums.stated_variance(), root), DataType::float32));
    rows.working.push_back(binned("variance", sums.variance));
    if (has_noise_) rows.working.push_back(binned("least_variance", sums.least_variance));
  }
  if (common_.normalize_by_.scale) {
    for (Array& array : rows.results) array.unit = absolute_intensity_unit;
  }
  if (common_.sums_) {
    rows.results.push_back(binned("sum_signal", sums.signal));
    rows.results.push_back(binned("sum_normalization", sums.normalization));
  }
  if (common_.tells_covariance_) {
    for (const std::size_t place : places_) rows.working.push_back(covariance_in_share(batch, place, share_name_));
  }
  return rows;
}

CompiledProduct MergedProduct::compile(const Reduction& reduction, GraphBuilder& graph) const {
  CompiledProduct compiled{.description = {.solid_angle_applied = common_.corrections_.solid_angle,
                                           .polarization = common_.corrections_.polarization,
                                           .monitors = common_.normalize_by_.described_monitors()}};
  if (correlation_) compiled.correlation = [this](GraphBuilder& /*graph*/) { return correlation_->get(); };
  if (moving_pixels_) moving_pixels_->note(graph, reduction.name);
  const Binning bins = common_axes(common_.binning_);
  const bool is_map = common_.binning_.kind == BinningRequest::Kind::map;
  NodeId source = graph.add_source(
      std::bind_front(&MergedProduct::merged_rows, this, axes_of_binning(bins, is_map, compiled.description)));
  if (common_.tells_covariance_)
    source = graph.add_step(source, step_keeping_share_covariances(), StepTiming::with_frames);
  const auto add_rows = [source](GraphBuilder& /*graph*/) { return source; };
  common_.finishing_.compile({add_rows, add_rows, bins.radial}, reduction, graph, compiled);
  return compiled;
}

void MergedProduct::check(const Reduction& /*reduction*/, const ReductionRequest& request) const {
  common_.finishing_.check(request);
}

}  // namespace ringstream
