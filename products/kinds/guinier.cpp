// The radius of gyration and the forward scattering of each row of a pattern.

#include <algorithm>
#include <cmath>

#include "core/log.hpp"
#include "products/binning/moving_bins.hpp"
#include "products/fitting/fit_input.hpp"
#include "products/solution/bin_spreads.hpp"
#include "products/solution/guinier_fit.hpp"
#include "products/steps/step_threads.hpp"
#include "reduce/geometry/units.hpp"

namespace ringstream {
namespace {

using solution::GuinierFailure;
using solution::GuinierResult;

struct GuinierSettings {
  std::string name;
  std::string input;
  std::string array;
  std::optional<fitting::Window> range;
};

/// What turns a pattern's axis into q. Both are in metres.
struct GuinierBeam {
  std::optional<double> wavelength;
  /// Only of a detector that stands still and square to the beam, where a radius has one angle.
  std::optional<double> distance;
};

using BinSpreads = std::vector<solution::BinSpread>;

struct GuinierScratch {
  solution::GuinierFitter fitter;
  fitting::Points points;
  std::vector<double> bins;
};

void reverse_points(fitting::Points& points) {
  for (std::vector<double>* column : {&points.x, &points.y, &points.weight, &points.spread}) {
    std::ranges::reverse(std::span(*column).first(points.size));
  }
  for (fitting::Points::Faint& faint : points.faint) faint.point = points.size - 1 - faint.point;
  const std::size_t length = points.x.size();
  for (std::size_t lag = 1; lag * length <= points.correlation.size() && lag < points.size; ++lag) {
    std::ranges::reverse(std::span(points.correlation).subspan((lag - 1) * length, points.size - lag));
  }
}

class GuinierStep final : public Step {
 public:
  GuinierStep(const GuinierSettings& settings, std::shared_ptr<const fitting::FitInput> input, GuinierBeam beam,
              BinSpreads spreads, std::size_t threads)
      : settings_(settings), input_(std::move(input)), beam_(beam), spreads_(std::move(spreads)), threads_(threads) {}

  Rows add(const Rows& rows) override {
    const fitting::Curves curves(rows, settings_.array);
    if (curves.values == nullptr) return fitting::rows_made_from(rows);
    if (!curves.has_axis() || curves.is_cake() || curves.is_profile()) {
      throw InputError("its input '{}' is not a pattern, which Guinier's law is fitted to", settings_.input);
    }
    if (q_.size() != curves.bins()) start(curves);
    fits_.resize(rows.size());
    threads_.for_each(rows.size(), 4,
                      [&](std::size_t row, GuinierScratch& scratch) { fits_[row] = fit(rows, curves, row, scratch); });
    for (std::size_t row = 0; row < rows.size(); ++row) {
      const GuinierFailure failure = fits_[row].failure;
      if (failure == GuinierFailure::none || std::exchange(warned_.at(static_cast<std::size_t>(failure)), true))
        continue;
      log::warning("'{}' has no Rg in frame {}, since {}; such rows are NaN, with failure {}", settings_.name,
                   rows.values<std::uint64_t>("frame")[row], solution::reason_for(failure), static_cast<int>(failure));
    }
    return results_of(rows, curves);
  }

  [[nodiscard]] std::size_t most_joined_rows(const Rows& first) const override { return first.size() < 64 ? 256 : 0; }

 private:
  void start(const fitting::Curves& curves) {
    axis_unit_ = &find_unit(curves.unit());
    in_angstroms_ = curves.unit().find('A') != std::string::npos;
    q_unit_ = &find_unit(in_angstroms_ ? "q_A^-1" : "q_nm^-1");
    if (axis_unit_->quantity == Quantity::radius && !beam_.distance) {
      throw InputError("a radius gives q only with a PONI file of a fixed detector square to the beam; give '{}' in q",
                       settings_.input);
    }
    q_.clear();
    for (const double centre : curves.centres()) q_.push_back(q_at(centre, beam_.wavelength));
    if (in_angstroms_) {
      for (solution::BinSpread& bin : spreads_) bin = {bin.square / 1e2, bin.variance / 1e4};
    }
    if (axis_unit_->quantity == Quantity::d) std::ranges::reverse(spreads_);
    if (!settings_.range) return;
    window_ = settings_.range->on_axis(curves, beam_.wavelength);
    const std::size_t bins = fitting::centres_within(curves.centres(), window_).size();
    if (bins >= 5 || !curves.wavelengths.empty()) return;
    throw InputError(
        "its range from {:g} to {:g} {} holds {} bins of '{}', which runs from {:g} to {:g}; expected at "
        "least 5",
        window_.low, window_.high, curves.unit(), bins, settings_.input, curves.centres().front(),
        curves.centres().back());
  }

  [[nodiscard]] double q_at(double position, std::optional<double> wavelength) const {
    if (axis_unit_->quantity != Quantity::radius) return convert_position(position, *axis_unit_, *q_unit_, wavelength);
    static const Unit& radians = find_unit("2th_rad");
    return convert_position(std::atan2(position / axis_unit_->scale, beam_.distance.value_or(NAN)), radians, *q_unit_,
                            wavelength);
  }

  GuinierResult fit(const Rows& rows, const fitting::Curves& curves, std::size_t row, GuinierScratch& scratch) const {
    // All bins are read, since those beyond the range tell of the particle's shape.
    const fitting::Stretch all{.row = row, .bins = curves.bins()};
    fitting::Points& points = scratch.points;
    input_->read(rows, curves, all, points, scratch.bins);
    const bool in_scan = !curves.wavelengths.empty();
    for (std::size_t bin = 0; bin < points.size; ++bin) {
      points.x[bin] = in_scan ? q_at(points.x[bin], curves.wavelengths[row]) : q_[bin];
      if (!std::isfinite(points.x[bin])) return {.failure = GuinierFailure::no_data};
    }
    fitting::Stretch allowed = all;
    if (settings_.range) {
      allowed = fitting::stretch_within(curves, row, 0, in_scan ? settings_.range->in_scan(curves, row) : window_);
    }
    auto first = static_cast<std::size_t>(allowed.first);
    if (axis_unit_->quantity == Quantity::d) {
      reverse_points(points);
      first = points.size - first - allowed.bins;
    }
    return scratch.fitter.fit(points, spreads_, first, first + allowed.bins);
  }

  [[nodiscard]] Rows results_of(const Rows& input, const fitting::Curves& curves) const {
    Rows rows = fitting::rows_made_from(input);
    rows.unit = q_unit_->name;
    const auto add = [&](const char* name, double GuinierResult::* field, const std::string& unit) {
      rows.results.push_back(
          frame_column(name, fits_.size(), [&](std::size_t row) { return fits_[row].*field; }, unit));
    };
    const std::string length = in_angstroms_ ? "A" : "nm";
    add("rg", &GuinierResult::rg, length);
    add("rg_sigma", &GuinierResult::rg_sigma, length);
    add("i0", &GuinierResult::i0, curves.values->unit);
    add("i0_sigma", &GuinierResult::i0_sigma, curves.values->unit);
    add("q_min", &GuinierResult::q_min, rows.unit);
    add("q_max", &GuinierResult::q_max, rows.unit);
    add("quality", &GuinierResult::quality, "");
    const auto failure = [&](std::size_t row) { return static_cast<std::uint8_t>(fits_[row].failure); };
    rows.results.push_back(frame_column("failure", fits_.size(), failure));
    return rows;
  }

  const GuinierSettings& settings_;
  std::shared_ptr<const fitting::FitInput> input_;
  GuinierBeam beam_;
  /// Once it has started, in the unit of `q_` and in the order of rising q.
  BinSpreads spreads_;
  StepThreads<GuinierScratch> threads_;
  const Unit* axis_unit_ = nullptr;
  const Unit* q_unit_ = nullptr;
  bool in_angstroms_ = false;
  /// Of each bin, at the calibration's wavelength.
  std::vector<double> q_;
  Range window_;
  std::array<bool, 6> warned_{};
  /// Of the present batch.
  std::vector<GuinierResult> fits_;
};

class GuinierProduct final : public Product {
 public:
  explicit GuinierProduct(ProductSettings& settings) {
    settings_.array = fitting::take_fit_input(settings);
    settings_.input = settings.needs.products.front();
    settings_.name = settings.name;
    if (settings.states("guinier") && !settings.take<bool>("guinier")) {
      settings.find("guinier").refuse("guinier", "true; remove the table to switch it off");
    }
    settings.record["guinier"] = true;
    // The top level's range is that of the patterns.
    if (settings.states("range") && is_switched_on(settings.find_own("range"), "range")) {
      settings_.range = fitting::Window::read(settings, "range", "where the fit may lie, as LO:HI or [LO, HI]");
    }
  }

  [[nodiscard]] CompiledProduct compile(const Reduction& reduction, GraphBuilder& graph) const override {
    const CompiledProduct& pattern = graph.products.at(settings_.input);
    const Rows& layout = graph.nodes[pattern.node].layout;
    if (layout.find("frame_count") != nullptr && layout.find("radial") != nullptr &&
        conversion_varies("q_nm^-1", layout.unit, graph.request)) {
      throw InputError("the sum '{}' in {} has no one wavelength to give its q; give it in q", settings_.input,
                       layout.unit);
    }
    if (settings_.range) settings_.range->check(layout, settings_.input, graph.request);
    GuinierBeam beam{.wavelength = graph.wavelength};
    // A tilt of a degree changes the mean angle of a ring by less than two parts in ten thousand.
    if (const std::optional<Geometry>& at = graph.request.geometry;
        at && !values_give_place(graph.request) && std::hypot(at->rot1, at->rot2) < 0.0175) {
      beam.distance = at->distance;
    }
    const auto input = std::make_shared<const fitting::FitInput>(reduction, graph);
    const auto step = [this, input, beam, spreads = solution::spreads_of_bins(reduction, graph),
                       threads = graph.threads](SeriesContext& /*series*/) {
      return std::make_unique<GuinierStep>(settings_, input, beam, spreads, threads);
    };
    return {.node = graph.add_step(pattern.node, step, StepTiming::apart),
            .description = {.row_per_frame = pattern.description.row_per_frame},
            .place = pattern.place};
  }

 private:
  GuinierSettings settings_;
};

}  // namespace

ProductKind guinier_kind() {
  static constexpr SettingKey keys[] = {{.name = "guinier",
                                         .kind = SettingKey::Kind::boolean,
                                         .help = "Find the radius of gyration and I(0)",
                                         .scope = SettingKey::Scope::table_only}};
  return {.name = "guinier",
          .keys = keys,
          .implied_by = {"guinier"},
          .read = read_product<GuinierProduct>,
          .example_key = "guinier",
          .example = "true",
          .input_key = "input",
          .needs_errors = true};
}

}  // namespace ringstream
