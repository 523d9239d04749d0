#include "products/kinds/peak.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/errors.hpp"
#include "products/kinds/binned.hpp"
#include "products/settings/values.hpp"

namespace ringstream {
namespace {

constexpr std::size_t fewest_peak_bins = 5;

std::size_t usual_baseline_bins(std::size_t bins) { return std::max<std::size_t>(bins / 10, 1); }
std::size_t most_baseline_bins(std::size_t bins) { return (bins - 3) / 2; }

/// Measures the peak in `bins` bins of each pattern, from `first` on.
StepMaker peak_step(std::size_t first, std::size_t bins, std::size_t baseline_bins) {
  return stateless_step([=](const Rows& patterns) {
    const std::span<const double> positions = patterns.values<double>("radial");
    const std::span<const double> window = positions.subspan(first, bins);
    const std::span<const float> intensity = patterns.values<float>("intensity");
    PeakMeter meter({window.begin(), window.end()}, baseline_bins);
    std::vector<Peak> peaks(patterns.size());
    for (std::size_t row = 0; row < peaks.size(); ++row) {
      peaks[row] = meter.measure(intensity.subspan(row * positions.size() + first, bins));
    }

    Rows rows = patterns.without_results();
    rows.unit = patterns.unit;
    const auto add_column = [&](const char* name, double Peak::* field, const std::string& unit) {
      rows.results.push_back(
          frame_column(name, peaks.size(), [&](std::size_t row) { return peaks[row].*field; }, unit));
    };
    add_column("area", &Peak::area, "");
    add_column("centre", &Peak::centre, rows.unit);
    add_column("width", &Peak::width, rows.unit);
    add_column("height", &Peak::height, "");
    return rows;
  });
}

CompiledProduct peak_of(const CompiledProduct& pattern, StepMaker step, GraphBuilder& graph) {
  CompiledProduct peak{.node = graph.add_step(pattern.node, std::move(step), Pace::apart),
                       .description = pattern.description,
                       .place = pattern.place};
  peak.description.radial_edges.reset();
  return peak;
}

/// A peak in a pattern of its own, which spans only its window.
class IntegratedPeak final : public Product {
 public:
  explicit IntegratedPeak(const ProductSettings& settings)
      : pattern_(settings, BinningRequest::Kind::pattern, read_peak_axes) {
    const std::size_t bins = pattern_.binning.radial.bins;
    SettingKey key = declared_key("baseline_bins");
    key.bounds.most = static_cast<double>(most_baseline_bins(bins));
    baseline_bins_ = settings.layers.find(key.name).find<std::size_t>(key).value_or(usual_baseline_bins(bins));
    settings.record.set_integer(key.name, baseline_bins_);
  }

  [[nodiscard]] CompiledProduct compile(const Reduction& reduction, GraphBuilder& graph) const override {
    return peak_of(pattern_.compile(reduction, graph), peak_step(0, pattern_.binning.radial.bins, baseline_bins_),
                   graph);
  }

  void check(const Reduction& reduction, const ReductionRequest& request) const override {
    pattern_.check(reduction, request);
  }

 private:
  BinnedProduct pattern_;
  std::size_t baseline_bins_ = 0;
};

/// A peak in the bins of another product.
class PeakOfInput final : public Product {
 public:
  explicit PeakOfInput(const ProductSettings& settings) {
    settings.take_input();
    const std::string unit = settings.radial_unit();
    const SettingsTable& table = settings.layers.find("peak");
    window_ = read_peak_window(table);
    window_unit_ = settings.layers.window_unit(table, "peak");
    settings.record.set_text("unit", unit);
    settings.record.set_window("peak", {window_.low, window_.high}, window_unit_ == unit ? "" : window_unit_);
    if (settings.layers.states("baseline_bins")) baseline_bins_ = settings.take<std::size_t>("baseline_bins");
  }

  [[nodiscard]] CompiledProduct compile(const Reduction& reduction, GraphBuilder& graph) const override {
    const std::string& input = reduction.needs.products.front();
    const CompiledProduct& pattern = graph.product(input);
    const Rows layout = graph.layout(pattern.node);
    const Array* intensity = layout.find("intensity");
    if (intensity == nullptr || intensity->dims != std::vector<std::string>{"frame", "radial"}) {
      throw InputError("its input '{}' is not a pattern, which a peak is measured in", input);
    }
    const auto position = [&](double end) { return window_position(end, window_unit_, layout.unit, graph.wavelength); };
    const auto [low, high] = std::minmax({position(window_.low), position(window_.high)});
    const std::span<const double> centres = layout.values<double>("radial");
    const auto first = std::ranges::lower_bound(centres, low);
    const auto bins = static_cast<std::size_t>(std::ranges::upper_bound(centres, high) - first);
    const std::size_t baseline_bins = baseline_bins_.value_or(usual_baseline_bins(bins));
    if (bins < fewest_peak_bins || baseline_bins > most_baseline_bins(bins)) {
      throw InputError(
          "its window from {:g} to {:g} {} holds {} bins of '{}', which runs from {:g} to {:g}; expected at least {}",
          low, high, layout.unit, bins, input, centres.front(), centres.back(), 2 * baseline_bins + 3);
    }
    return peak_of(pattern, peak_step(static_cast<std::size_t>(first - centres.begin()), bins, baseline_bins), graph);
  }

 private:
  Range window_;
  std::string window_unit_;
  std::optional<std::size_t> baseline_bins_;
};

std::shared_ptr<const Product> read_peak(const ProductSettings& settings) {
  return settings.layers.states("input") ? read_product<PeakOfInput>(settings) : read_product<IntegratedPeak>(settings);
}

}  // namespace

ProductKind peak_kind() {
  using enum SettingKey::Kind;
  using enum SettingKey::Scope;
  // clang-format off
  static constexpr SettingKey keys[] = {
      {.name = "peak", .kind = value, .value_name = "LO:HI", .help = "The window around a peak", .scope = table_only},
      {.name = "baseline_bins", .kind = integer,
       .help = "The valid bins at each end of that window that give the baseline", .if_unset = "a tenth of bins",
       .bounds = {1}, .scope = table_only},
  };
  // clang-format on
  return {"peak", keys, {"peak"}, read_peak, "peak", "29.5, 31.5"};
}

PeakMeter::PeakMeter(std::vector<double> positions, std::size_t baseline_bins)
    : positions_(std::move(positions)), baseline_bins_(baseline_bins) {}

Peak PeakMeter::measure(std::span<const float> intensity) {
  points_.clear();
  for (std::size_t bin = 0; bin < intensity.size(); ++bin) {
    if (std::isfinite(intensity[bin])) points_.push_back({positions_[bin], intensity[bin]});
  }
  if (points_.size() <= 2 * baseline_bins_) return {};

  const auto mean = [](std::span<const Point> points) {
    Point sum;
    for (const Point& point : points) sum = {sum.x + point.x, sum.y + point.y};
    const auto count = static_cast<double>(points.size());
    return Point{sum.x / count, sum.y / count};
  };
  const Point left = mean(std::span(points_).first(baseline_bins_));
  const Point right = mean(std::span(points_).last(baseline_bins_));
  const double slope = (right.y - left.y) / (right.x - left.x);
  for (Point& point : points_) point.y -= left.y + slope * (point.x - left.x);

  double area = 0;
  double moment = 0;
  for (std::size_t index = 1; index < points_.size(); ++index) {
    const Point a = points_[index - 1];
    const Point b = points_[index];
    area += (b.x - a.x) * (a.y + b.y) / 2;
    moment += (b.x - a.x) * (a.x * a.y + b.x * b.y) / 2;
  }

  const auto top = std::ranges::max_element(points_, {}, &Point::y);
  Peak peak{.area = area, .height = top->y};
  // With noise alone the centroid can land anywhere.
  const double centre = moment / area;
  if (area > 0 && centre >= points_.front().x && centre <= points_.back().x) {
    peak.centre = centre;
    peak.width = width_at(top->y / 2, static_cast<std::size_t>(top - points_.begin()));
  }
  return peak;
}

double PeakMeter::width_at(double level, std::size_t top) const {
  std::size_t low = top;
  while (low > 0 && points_[low].y > level) --low;
  std::size_t high = top;
  while (high + 1 < points_.size() && points_[high].y > level) ++high;
  if (points_[low].y > level || points_[high].y > level) return std::numeric_limits<double>::quiet_NaN();

  const auto crossing = [&](Point below, Point above) {
    return below.x + (above.x - below.x) * (level - below.y) / (above.y - below.y);
  };
  return crossing(points_[high], points_[high - 1]) - crossing(points_[low], points_[low + 1]);
}

}  // namespace ringstream
