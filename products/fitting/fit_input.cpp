#include "products/fitting/fit_input.hpp"

#include <algorithm>
#include <cmath>

#include "products/binning/merged_correlation.hpp"
#include "products/binning/moving_pixels.hpp"
#include "reduce/geometry/units.hpp"

namespace ringstream::fitting {
namespace {

/// From so many counts on, the bias that a bin's own sigma brings is a constant, which the background takes up.
constexpr double bright_counts = 25;
/// Bins further apart share a pixel only if they are far finer than is of any use.
constexpr std::size_t most_lags = 64;

/// The counts in a pixel for which pyFAI's Poisson errors give this squared ratio of signal to noise, m² / (m + e⁻ᵐ),
/// are m. Returns m / (m + e⁻ᵐ), the share of its variance that is real.
double real_share_of_variance(double squared_ratio) {
  if (squared_ratio > 12) return 1;
  double counts = std::max(std::sqrt(squared_ratio), squared_ratio);
  double variance = 1;
  for (int round = 0; round < 4; ++round) {
    // No library function, which could round differently on another processor.
    const double part = counts / 16;
    double empty = 1 - part * (1 - part / 2 * (1 - part / 3));
    for (int doubling = 0; doubling < 4; ++doubling) empty *= empty;
    variance = counts + empty;
    counts = std::sqrt(squared_ratio * variance);
  }
  return counts / variance;
}

/// Of two bins `lag` apart, but for a factor, where each pixel is spread evenly over `width` bins.
double covariance_by_width(double lag, double width) {
  const auto cube = [](double value) { return std::abs(value * value * value); };
  const auto bend = [&](double at) { return cube(at - 1) - 2 * cube(at) + cube(at + 1); };
  return bend(lag - width) - 2 * bend(lag) + bend(lag + width);
}

/// Calls `visit(point, bin of the curve, turns)`.
template <typename Visit>
void for_each_stretched_bin(const Stretch& stretch, std::size_t bins, const Visit& visit) {
  const auto count = static_cast<std::ptrdiff_t>(bins);
  std::ptrdiff_t turns = (stretch.first < 0 ? stretch.first - count + 1 : stretch.first) / count;
  auto bin = static_cast<std::size_t>(stretch.first - turns * count);
  for (std::size_t point = 0; point < stretch.bins; ++point) {
    visit(point, bin, turns);
    if (++bin < bins) continue;
    bin = 0;
    ++turns;
  }
}

void copy_stretch(const Array& array, const Stretch& stretch, std::size_t curve, std::span<double> to) {
  visit_type(array.type, [&]<typename T>(T) {
    const T* const from = array.data.as<const T>().data() + curve * array.shape.back();
    for_each_stretched_bin(stretch, array.shape.back(), [&](std::size_t point, std::size_t bin, std::ptrdiff_t) {
      to[point] = static_cast<double>(from[bin]);
    });
  });
}

}  // namespace

std::string take_fit_input(ProductSettings& settings) {
  settings.take_input();
  std::string& input = settings.needs.products.back();
  const std::size_t dot = input.find('.');
  if (dot == std::string::npos) return {};
  std::string array = input.substr(dot + 1);
  input.resize(dot);
  return array;
}

Stretch stretch_within(const Curves& curves, std::size_t row, std::size_t sector, Range range) {
  const std::span<const double> centres = curves.centres(row);
  if (!curves.goes_round()) {
    const std::span<const double> within = centres_within(centres, range);
    return {.row = row, .sector = sector, .first = within.data() - centres.data(), .bins = within.size()};
  }
  const auto count = static_cast<std::ptrdiff_t>(centres.size());
  const auto bins_below = [&](double angle) {
    const double turns = std::floor((angle - centres.front()) / 360);
    const auto above = std::ranges::lower_bound(centres, angle - 360 * turns);
    return static_cast<std::ptrdiff_t>(std::clamp(turns, -1e9, 1e9)) * count + (above - centres.begin());
  };
  const std::ptrdiff_t first = bins_below(range.low);
  const auto bins = static_cast<std::size_t>(std::min(bins_below(range.high + 1e-9) - first, count));
  return {.row = row, .sector = sector, .first = first, .bins = bins};
}

/// A stretch as it was read. An absent bin has a value that is not finite.
struct FitInput::Bins {
  std::span<double> value;
  std::span<double> variance;
  std::span<double> pixels;
  std::span<double> dilution;
  bool has_negative = false;
  /// Their variance is from the scatter of a known number of pixels, with nothing subtracted.
  bool is_of_scatter = false;

  [[nodiscard]] bool is_faint(std::size_t point, double gain, bool subtracted) const {
    if (subtracted) return variance[point] < bright_counts * gain * gain;
    return value[point] * value[point] <= bright_counts * variance[point];
  }

  /// Turns pyFAI's Poisson errors into counting errors.
  void discount_empty_pixels(double frames) const {
    for (std::size_t point = 0; point < value.size(); ++point) {
      if (!(variance[point] > 0)) continue;
      variance[point] *=
          real_share_of_variance(value[point] * value[point] / (variance[point] * pixels[point] * frames));
    }
  }

  /// They can be nearly equal by chance, and their bin would then outweigh all others.
  void raise_variance_of_few_pixels(double gain) const {
    if (!is_of_scatter || has_negative || !std::isfinite(gain)) return;
    for (std::size_t point = 0; point < value.size(); ++point) {
      if (pixels[point] < 10) variance[point] = std::max(variance[point], gain * dilution[point] * value[point]);
    }
  }

  /// A bin's variance is gain · dilution · (value + offset), and the gain is the ratio of the first two.
  struct Survey {
    double variances = 0;
    double values = 0;
    /// The bins whose value is small beside its sigma.
    std::size_t dim = 0;
  };

  [[nodiscard]] Survey survey(bool subtracted) const {
    Survey sums;
    for (std::size_t point = 0; point < value.size(); ++point) {
      if (!std::isfinite(value[point])) continue;
      if (value[point] * value[point] <= bright_counts * variance[point]) ++sums.dim;
      if (!subtracted) {
        sums.variances += variance[point] / (dilution[point] * dilution[point]);
        sums.values += value[point] / dilution[point];
      } else if (point > 0 && std::isfinite(value[point - 1])) {
        // Neighbours have about one offset.
        const double rise = (value[point] - value[point - 1]) / (dilution[point] + dilution[point - 1]);
        sums.variances += rise * (variance[point] / dilution[point] - variance[point - 1] / dilution[point - 1]);
        sums.values += rise * (value[point] - value[point - 1]);
      }
    }
    return sums;
  }
};

FitInput::FitInput(const Reduction& reader, GraphBuilder& graph) {
  // Sums keep the errors of what they read. Of an operator, only the bins can be taken to be the same.
  const Reduction* source = &reader;
  bool is_operators = false;
  while (!source->needs.pixels && !source->needs.products.empty()) {
    source = &*std::ranges::find(graph.request.reductions, source->needs.products.front(), &Reduction::name);
    is_operators = is_operators || source->is_operator();
  }
  const CompiledProduct& input = graph.products.at(source->name);
  const Curves curves(graph.nodes[input.node].layout);
  if (source->is_operator() || !curves.has_axis() || graph.plans_only) return;

  const nlohmann::json settings = nlohmann::json::parse(source->settings_json);
  const std::string errors =
      is_operators || settings.value("filter", "") == "median" ? "" : settings.value("errors", "");
  if (errors == "counting") sigma_ = Sigma::counting;
  if (errors == "poisson" || errors == "hybrid") sigma_ = Sigma::poisson;
  if (errors == "azimuthal") sigma_ = Sigma::scatter;
  subtracted_ = settings.contains("background") || settings.contains("dark") || source->needs.dark;

  curve_bins_ = curves.bins();
  row_bins_ = curves.sectors() * curve_bins_;
  const bool moves = graph.request.motion && graph.request.motion->has_plan_for_each_pose();
  const bool splits = settings.value("split", "none") != "none";
  const auto moving = splits && !curves.is_profile() ? MovingPixels::find(graph, source->name) : std::nullopt;
  if (moving) measure_pixels_in_bins(curves, *moving, graph.wavelength);
  // The plan of a detector that moves only stands in for those of its poses.
  const auto correlation = input.correlation && !(moving && input.place) ? input.correlation(graph) : nullptr;
  shares_tell_ = !is_operators && graph.nodes[input.node].layout.find(share_covariance_array) != nullptr;
  if (correlation) {
    take_correlation(*correlation, curves.goes_round(), moves && !moving);
  } else if (splits && !moving && !shares_tell_) {
    graph.warnings.push_back(fmt::format(
        "the sigmas of '{}' are too small, since it is not known which bins of '{}' share pixels; set split = \"none\"",
        reader.name, source->name));
  }
  // A saved result has no plan.
  if (input.description.bin_weights) {
    count_pixels(*input.description.bin_weights());
  } else if (input.place && !moves) {
    count_pixels(sums_of_bins(graph.channels[input.place->plan].plan, input.place->integration));
  }
}

void FitInput::take_correlation(const BinCorrelation& correlation, bool goes_round, bool moves) {
  double within = 0;
  double across = 0;
  std::vector<double> sharing(most_lags);
  std::vector<bool> shares(row_bins_);
  correlation.for_each_pair(0, row_bins_, [&](std::size_t bin, std::size_t later, double coefficient) {
    shares[bin] = true;
    if (bin / curve_bins_ != later / curve_bins_) {
      across += coefficient;
      return;
    }
    within += coefficient;
    std::size_t lag = later - bin;
    if (goes_round && 2 * lag > curve_bins_) {
      lag = curve_bins_ - lag;
      bin = later;
    }
    if (lag > most_lags) return;
    correlation_.resize(std::max(correlation_.size(), lag * row_bins_));
    correlation_[(lag - 1) * row_bins_ + bin] = static_cast<float>(coefficient);
    sharing[lag - 1] += coefficient;
  });
  const auto filled = static_cast<double>(std::ranges::count(shares, true));
  if (filled > 0) sector_correlation_ = across / (filled + 2 * within);
  // Other pixels fall into a bin at each pose, so all bins get what is usual at this one.
  for (std::size_t lag = 0; moves && lag * row_bins_ < correlation_.size(); ++lag) {
    std::fill_n(&correlation_[lag * row_bins_], row_bins_, static_cast<float>(sharing[lag] / filled));
  }
}

void FitInput::measure_pixels_in_bins(const Curves& curves, const MovingPixels& pixels,
                                      std::optional<double> wavelength) {
  // A pixel reaches a little further where a ring crosses it at a slant.
  const double size = 1.1 * pixels.size;
  const Unit& unit = find_unit(curves.unit());
  spans_by_distance_ = unit.quantity != Quantity::radius;
  const auto position = [&](std::size_t bin) {
    return convert_position(curves.centres()[bin], unit, find_unit(spans_by_distance_ ? "2th_rad" : "r_m"), wavelength);
  };
  for (std::size_t bin = 1; bin < curve_bins_; ++bin) {
    pixel_spans_.push_back(size / std::abs(position(bin) - position(bin - 1)));
  }
  distance_ = pixels.distance;
}

void FitInput::estimate_correlation(const Rows& rows, const Stretch& stretch, Points& points) const {
  const std::size_t middle = static_cast<std::size_t>(stretch.first) + stretch.bins / 2;
  double width = pixel_spans_[std::min(middle, pixel_spans_.size() - 1)];
  if (spans_by_distance_) {
    const std::span<const double> distances = rows.values<double>("value_pose_distance");
    width /= distances.empty() || !std::isnan(distance_) ? distance_ : distances[stretch.row];
  }
  if (!std::isfinite(width) || width < 0.01) return;
  // Bins that a detector at rest has pixels in keep its correlation.
  const std::size_t length = points.x.size();
  const auto lags = static_cast<std::size_t>(std::min<double>(std::ceil(width), most_lags));
  points.correlation.resize(std::max(points.correlation.size(), lags * length));
  for (std::size_t lag = lags; lag > 0; --lag) {
    const double shared = covariance_by_width(static_cast<double>(lag), width) / covariance_by_width(0, width);
    for (std::size_t point = 0; point < length; ++point) {
      if (points.correlation[point] == 0) points.correlation[(lag - 1) * length + point] = shared;
    }
  }
}

void FitInput::correlate_as_shares_tell(const Rows& rows, const Stretch& stretch, Points& points) const {
  const Array& included = *rows.find(included_array);
  std::size_t column = stretch.row * included.shape.back();
  std::vector<std::span<const double>> tables;
  std::size_t longest = row_bins_;
  for (const Array& array : rows.working) {
    if (array.name != share_covariance_array) continue;
    bool is_in = false;
    visit_type(included.type, [&]<typename T>(T) { is_in = included.data.as<const T>()[column++] != 0; });
    if (is_in) longest = std::max(longest, tables.emplace_back(array.data.as<const double>()).size());
  }
  // The detectors are independent, so their variances and covariances add up.
  const auto total = [&](std::size_t lag, std::size_t bin) {
    const std::size_t place = lag * row_bins_ + stretch.sector * curve_bins_ + bin % curve_bins_;
    double sum = 0;
    for (const std::span<const double> table : tables) sum += place < table.size() ? table[place] : 0;
    return sum;
  };
  const std::size_t length = points.x.size();
  const std::size_t lags = longest / row_bins_ - 1;
  points.correlation.assign(lags * length, 0);
  for_each_stretched_bin(stretch, curve_bins_, [&](std::size_t point, std::size_t bin, std::ptrdiff_t) {
    for (std::size_t lag = 1; lag <= lags; ++lag) {
      const double both = std::sqrt(total(0, bin) * total(0, bin + lag));
      if (both > 0) points.correlation[(lag - 1) * length + point] = static_cast<float>(total(lag, bin) / both);
    }
  });
}

void FitInput::count_pixels(const BinWeights& bins) {
  for (std::size_t bin = 0; bin < bins.pixels.size(); ++bin) {
    const double shares = bins.pixels[bin];
    pixels_.push_back(shares > 0 ? shares * shares / bins.variance[bin] : 1);
    dilution_.push_back(shares > 0 ? bins.variance[bin] / (shares * bins.weight[bin]) : 1);
  }
}

void FitInput::read(const Rows& rows, const Curves& curves, const Stretch& stretch, Points& points,
                    std::vector<double>& scratch) const {
  const std::size_t count = stretch.bins;
  points.reset(count);
  scratch.assign(4 * count, 1);
  const std::span all(scratch);
  Bins bins{.value = all.first(count),
            .variance = all.subspan(count, count),
            .pixels = all.subspan(2 * count, count),
            .dilution = all.last(count),
            .is_of_scatter = sigma_ == Sigma::scatter && !subtracted_ && !pixels_.empty()};
  const std::size_t curve = stretch.row * curves.sectors() + stretch.sector;
  copy_stretch(*curves.values, stretch, curve, bins.value);
  if (curves.sigma != nullptr) copy_stretch(*curves.sigma, stretch, curve, bins.variance);

  const bool same_bins = curves.bins() == curve_bins_ && curves.sectors() * curve_bins_ == row_bins_;
  const std::size_t lags = same_bins ? correlation_.size() / row_bins_ : 0;
  const std::size_t length = points.x.size();
  points.correlation.resize(lags * length);
  const std::span<const double> centres = curves.centres(stretch.row);
  bool has_sigma = curves.sigma != nullptr;
  for_each_stretched_bin(stretch, curves.bins(), [&](std::size_t point, std::size_t bin, std::ptrdiff_t turns) {
    points.x[point] = centres[bin] + 360 * static_cast<double>(turns);
    bins.variance[point] *= bins.variance[point];
    bins.has_negative = bins.has_negative || bins.value[point] < 0;
    // Counting errors are not numbers where a detector gives negative counts.
    has_sigma = has_sigma && (std::isfinite(bins.variance[point]) || !std::isfinite(bins.value[point]));
    const std::size_t in_row = stretch.sector * curve_bins_ + bin;
    if (same_bins && !dilution_.empty()) {
      bins.pixels[point] = pixels_[in_row];
      bins.dilution[point] = dilution_[in_row];
    }
    for (std::size_t lag = 0; lag < lags; ++lag) {
      points.correlation[lag * length + point] = correlation_[lag * row_bins_ + in_row];
    }
  });
  if (shares_tell_) correlate_as_shares_tell(rows, stretch, points);
  if (same_bins && !pixel_spans_.empty()) estimate_correlation(rows, stretch, points);
  if (has_sigma) {
    const std::span<const std::uint64_t> summed =
        sigma_ == Sigma::poisson ? rows.values<std::uint64_t>("frame_count") : std::span<const std::uint64_t>();
    weigh_by_sigma(bins, summed.empty() ? 1 : static_cast<double>(summed[stretch.row]), points);
  } else {
    weigh_without_sigma(bins, points);
  }
}

void FitInput::weigh_by_sigma(const Bins& bins, double frames, Points& points) const {
  const bool subtracted = subtracted_ || bins.has_negative;
  const bool counts = sigma_ == Sigma::counting || (sigma_ == Sigma::poisson && !subtracted && !dilution_.empty());
  const Errors otherwise = sigma_ == Sigma::poisson ? Errors::relative : Errors::roughly;
  points.errors = counts ? Errors::at_least : otherwise;
  if (counts && sigma_ == Sigma::poisson) bins.discount_empty_pixels(frames);
  const auto [variances, values, dim] = bins.survey(subtracted);
  const bool mostly_dim = 3 * dim > points.size && !subtracted;
  const bool is_dark = variances == 0 && values == 0 && mostly_dim;
  if (is_dark || (sigma_ == Sigma::poisson && !counts && mostly_dim)) {
    weigh_without_sigma(bins, points);
    return;
  }
  const bool has_gain = (counts || (sigma_ == Sigma::scatter && mostly_dim)) && variances > 0 && values > 0;
  const double usual_gain = variances / values;
  bins.raise_variance_of_few_pixels(usual_gain);
  for (std::size_t point = 0; point < points.size; ++point) {
    const double value = bins.value[point];
    const double variance = bins.variance[point];
    if (!std::isfinite(value)) continue;
    double gain = usual_gain * bins.dilution[point];
    // A sliver of a pixel, as at the edge of a gap that was not known before.
    if (!subtracted && variance > 4 * gain * value && value > 0) gain = variance / value;
    const bool faint = bins.is_faint(point, gain, subtracted);
    // Where many are near that limit, to choose by each one's own count would favour those that came out low.
    if (has_gain && (faint || (!subtracted && 5 * dim > points.size))) {
      points.set_faint(point, value, gain, subtracted ? variance / gain - value : 0, gain / 2);
    } else if (variance > 0) {
      points.set(point, value, variance);
    }
  }
}

void FitInput::weigh_without_sigma(const Bins& bins, Points& points) const {
  double mean = 0;
  for (const double value : bins.value) mean += std::isfinite(value) ? value / static_cast<double>(points.size) : 0;
  const bool counts = !subtracted_ && !bins.has_negative && mean > 0;
  points.errors = counts ? Errors::relative : Errors::unknown;
  for (std::size_t point = 0; point < points.size; ++point) {
    if (!std::isfinite(bins.value[point])) continue;
    if (counts) {
      points.set_faint(point, bins.value[point], bins.dilution[point], 0, mean / 8);
    } else {
      points.set(point, bins.value[point], bins.dilution[point]);
    }
  }
}

}  // namespace ringstream::fitting
