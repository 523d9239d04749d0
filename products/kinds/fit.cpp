// Peaks on a baseline, fitted in a window of a pattern, a profile or each sector of a cake.

#include <algorithm>
#include <cmath>

#include "core/log.hpp"
#include "products/binning/binned_product.hpp"
#include "products/fitting/fit_input.hpp"
#include "products/fitting/peak_track.hpp"
#include "products/steps/step_threads.hpp"

namespace ringstream {
namespace {

using fitting::FittedPeak;
using fitting::PeakStatus;
using fitting::PseudoVoigt;

constexpr std::size_t most_fitted_peaks = 16;

struct FitSettings {
  std::string name;
  std::string input;
  std::string array;
  fitting::Window window;
  fitting::PeakFitter::Task task;
  /// In the window's unit. Empty if only the count is given.
  std::vector<double> centres;
  bool follow = true;
};

/// The memory of one thread's fits.
struct FitScratch {
  fitting::PeakFitter fitter;
  fitting::Points points;
  std::vector<PseudoVoigt> expected;
  std::vector<double> bins;
};

struct CurveFit {
  fitting::PeakFit fit;
  Range window;
  /// Whether the errors were known, without which `chi2` has no scale.
  bool has_scale = false;
  /// It was made in the user's own window, since the one that had moved held nothing.
  bool back_home = false;
};

/// What is handed on along the rows of one pattern, or of one sector.
struct FitCourse {
  fitting::PeakTrack now;
  /// What fits begin from. It catches up with `now` only after a set number of rows, or when the window moves, so the
  /// rows between can be fitted side by side.
  fitting::PeakTrack start;
  std::size_t rows_left = 1;
  bool is_behind = false;
};

class FitStep final : public Step {
 public:
  FitStep(const FitSettings& settings, std::shared_ptr<const fitting::FitInput> input, std::optional<double> wavelength,
          std::size_t threads, SeriesContext& series)
      : settings_(settings), series_(series), input_(std::move(input)), wavelength_(wavelength), threads_(threads) {}

  Rows add(const Rows& rows) override {
    const fitting::Curves curves(rows, settings_.array);
    if (curves.values == nullptr) return fitting::rows_made_from(rows);
    if (!curves.has_axis()) {
      throw InputError("its input '{}' is not a pattern, a profile or a cake, which peaks are fitted in",
                       settings_.input);
    }
    if (courses_.size() != curves.sectors()) start(curves);
    const Batch batch{rows, curves};
    fits_.resize(rows.size() * courses_.size());
    peaks_.resize(fits_.size() * settings_.task.peaks);
    curves.is_cake() ? fit_by_sector(batch) : fit_ahead(batch);
    warn_of_failures(rows);
    return results_of(rows, curves);
  }

  [[nodiscard]] std::size_t most_joined_rows(const Rows& first) const override {
    // Joining copies all bins, which is worth it only where it gives the threads enough to do.
    return first.size() * courses_.size() < 64 ? 256 : 0;
  }

 private:
  struct Batch {
    const Rows& rows;
    const fitting::Curves& curves;
  };

  void start(const fitting::Curves& curves) {
    window_ = settings_.window.on_axis(curves, wavelength_);
    const fitting::Stretch stretch = fitting::stretch_within(curves, 0, 0, window_);
    const std::size_t each = settings_.task.shape == fitting::PeakShape::pseudo_voigt ? 4 : 3;
    const std::size_t fewest = settings_.task.baseline_terms + each * settings_.task.peaks + 1;
    if (stretch.bins < fewest && curves.wavelengths.empty()) {
      throw InputError(
          "its window from {:g} to {:g} {} holds {} bins of '{}', which runs from {:g} to {:g}; expected at least {}",
          window_.low, window_.high, curves.unit(), stretch.bins, settings_.input, curves.centres().front(),
          curves.centres().back(), fewest);
    }
    std::vector<double> centres = settings_.centres;
    for (double& centre : centres) {
      if (!curves.is_profile()) centre = window_position(centre, settings_.window.unit, curves.unit(), wavelength_);
      centre = (2 * centre - window_.low - window_.high) / (window_.high - window_.low);
    }
    std::ranges::sort(centres);
    home_ = {settings_.task.peaks, centres};
    courses_.assign(curves.sectors(), {.now = home_, .start = home_});
  }

  std::span<FittedPeak> peaks_of(std::size_t curve) {
    return std::span(peaks_).subspan(curve * settings_.task.peaks, settings_.task.peaks);
  }

  void fit_by_sector(const Batch& batch) {
    const std::size_t least = std::max<std::size_t>(16 / (batch.rows.size() * settings_.task.peaks + 1), 1);
    threads_.for_each(courses_.size(), least, [&](std::size_t sector, FitScratch& scratch) {
      for (std::size_t curve = sector; curve < fits_.size(); curve += courses_.size()) {
        fit_curve(batch, curve, scratch);
        move_on(batch, curve, scratch);
      }
    });
  }

  /// Fits rows side by side, and again those after one that has moved the window. So all is as if taken one by one.
  void fit_ahead(const Batch& batch) {
    const std::size_t least = std::max<std::size_t>(12 / settings_.task.peaks, 1);
    for (std::size_t next = 0; next < fits_.size();) {
      const std::size_t reach = threads_.threads() == 1 ? 1 : std::min(steady_rows_ / 2 + 1, courses_[0].rows_left);
      const std::size_t end = std::min(next + reach, fits_.size());
      threads_.for_each(end - next, least,
                        [&](std::size_t index, FitScratch& scratch) { fit_curve(batch, next + index, scratch); });
      bool moved = false;
      while (next < end && !moved) {
        moved = move_on(batch, next++, scratch_);
        steady_rows_ = moved ? steady_rows_ / 2 : std::min<std::size_t>(steady_rows_ + 1, 4096);
      }
    }
  }

  void fit_curve(const Batch& batch, std::size_t curve, FitScratch& scratch) {
    const fitting::PeakTrack& start = courses_[curve % courses_.size()].start;
    if (fit_window(batch, curve, start, scratch, fits_[curve]) || start.shift() == 0) return;
    // A run may begin again, as when a sample is changed or quenched.
    CurveFit at_home;
    if (!fit_window(batch, curve, home_, scratch, at_home)) return;
    at_home.back_home = true;
    fits_[curve] = std::move(at_home);
  }

  /// Whether it finds a peak.
  bool fit_window(const Batch& batch, std::size_t curve, const fitting::PeakTrack& track, FitScratch& scratch,
                  CurveFit& result) const {
    const std::size_t row = curve / courses_.size();
    Range window = batch.curves.wavelengths.empty() ? window_ : settings_.window.in_scan(batch.curves, row);
    const double half = (window.high - window.low) / 2;
    window = {window.low + track.shift() * half, window.high + track.shift() * half};
    const fitting::Stretch stretch = fitting::stretch_within(batch.curves, row, curve % courses_.size(), window);
    fitting::Points& points = scratch.points;
    input_->read(batch.rows, batch.curves, stretch, points, scratch.bins);
    const double scale = 1 / half;
    for (double& x : std::span(points.x).first(points.size)) x = (x - window.low) * scale - 1;

    track.expect(scratch.expected);
    fitting::PeakFitter::Task task = settings_.task;
    task.expected = scratch.expected;
    task.expected_chi2 = track.chi2();
    scratch.fitter.fit(task, points, result.fit);
    result.window = window;
    result.has_scale = points.errors < fitting::Errors::relative;
    result.back_home = false;
    return result.fit.found() > 0;
  }

  /// Gives a curve's peaks their columns, and hands them on to the next row. Returns whether the window has moved.
  bool move_on(const Batch& batch, std::size_t curve, FitScratch& scratch) {
    // A cake's sectors keep the threads busy, so each can begin from the row before.
    const std::size_t rows_per_start = batch.curves.is_cake() ? 1 : 128;
    FitCourse& course = courses_[curve % courses_.size()];
    fitting::PeakTrack& track = course.now;
    CurveFit& made = fits_[curve];
    if (course.is_behind && (made.back_home || track.falls_short(made.fit))) {
      CurveFit again;
      const bool found = fit_window(batch, curve, track, scratch, again);
      if (made.back_home ? found : !made.fit.is_better_than(again.fit)) made = std::move(again);
    }
    bool moved = made.back_home;
    if (moved) track = home_;
    track.assign(made.fit, peaks_of(curve));
    course.is_behind = track.learn(peaks_of(curve), made.fit.chi2) || course.is_behind;
    if (settings_.follow && follow_peaks(batch, curve, scratch)) moved = true;
    if (--course.rows_left == 0 || moved) {
      course.start = track;
      course.rows_left = rows_per_start;
      course.is_behind = false;
    }
    return moved;
  }

  /// Moves the window if it should, but not onto a ring that would take its peaks' place. Returns whether it has.
  bool follow_peaks(const Batch& batch, std::size_t curve, FitScratch& scratch) {
    fitting::PeakTrack& track = courses_[curve % courses_.size()].now;
    const double wanted = track.wanted_move(peaks_of(curve));
    if (wanted == 0) return false;
    const double chi2 = std::max(fits_[curve].fit.chi2, fits_[curve].has_scale ? 1.0 : 0.0);
    std::vector<FittedPeak> peaks(settings_.task.peaks);
    // The last try lets the peaks pass a weaker ring.
    for (const auto& [share, most_chi2] :
         {std::pair(1.0, 3 * chi2), {0.5, 3 * chi2}, {0.25, 3 * chi2}, {1.0, HUGE_VAL}}) {
      const double move = share * wanted;
      fitting::PeakTrack there = track;
      there.move_by(move);
      CurveFit again;
      fit_window(batch, curve, there, scratch, again);
      there.assign(again.fit, peaks);
      const auto is_kept = [&](const FittedPeak& before, const FittedPeak& after) {
        if (before.status != PeakStatus::found) return true;
        const double change = std::abs(after.value.centre + move - before.value.centre);
        return after.status == PeakStatus::found && change < 0.1 * before.value.width + 4 * before.sigma.centre;
      };
      if (again.fit.chi2 > most_chi2 || !std::ranges::equal(peaks_of(curve), peaks, is_kept)) continue;
      track = std::move(there);
      fits_[curve] = std::move(again);
      std::ranges::copy(peaks, peaks_of(curve).begin());
      return true;
    }
    return false;
  }

  void warn_of_failures(const Rows& rows) {
    for (std::size_t index = 0; index < peaks_.size(); ++index) {
      const PeakStatus status = peaks_[index].status;
      if (status == PeakStatus::found || std::exchange(warned_[static_cast<std::size_t>(status)], true)) continue;
      if (!series_.is_first(fmt::format("failure {} of {}", static_cast<int>(status), settings_.name))) continue;
      const std::size_t curve = index / settings_.task.peaks;
      log::warning("'{}' has no peak {} in {}frame {}, since {}; such peaks are NaN, with failure {}", settings_.name,
                   index % settings_.task.peaks + 1, courses_.size() > 1 ? "a sector of " : "",
                   rows.values<std::uint64_t>("frame")[curve / courses_.size()], fitting::reason_for(status),
                   static_cast<int>(status));
    }
  }

  /// One of a peak's numbers, in the input's unit.
  [[nodiscard]] double on_axis(std::size_t index, PseudoVoigt FittedPeak::* part, double PseudoVoigt::* field) const {
    if (peaks_[index].status != PeakStatus::found) return blank_value<double>();
    const double number = peaks_[index].*part.*field;
    const Range& window = fits_[index / settings_.task.peaks].window;
    const double half = (window.high - window.low) / 2;
    if (field == &PseudoVoigt::centre && part == &FittedPeak::value) return window.low + (number + 1) * half;
    return field == &PseudoVoigt::eta ? number : number * half;
  }

  [[nodiscard]] Rows results_of(const Rows& input, const fitting::Curves& curves) const {
    const std::size_t peaks = settings_.task.peaks;
    Rows rows = fitting::rows_made_from(input);
    rows.unit = input.unit;
    std::vector<std::string>& labels = rows.labels["peak"];
    for (std::size_t peak = 1; peak <= peaks; ++peak) labels.push_back(fmt::format("peak {}", peak));
    std::vector<std::size_t> shape{input.size()};
    std::vector<std::string> dims{"frame"};
    if (curves.is_cake()) {
      if (const Array* azimuth = input.find("azimuth")) rows.axes.push_back(*azimuth);
      shape.push_back(curves.sectors());
      dims.emplace_back("azimuth");
    }
    const auto add = [&](std::string name, bool by_peak, const std::string& unit, const auto& value) {
      Array array = frame_column(std::move(name), by_peak ? peaks_.size() : fits_.size(), value, unit);
      array.shape = shape;
      array.dims = dims;
      if (by_peak) array.shape.push_back(peaks);
      if (by_peak) array.dims.emplace_back("peak");
      rows.results.push_back(std::move(array));
    };
    const auto add_pair = [&](const std::string& name, double PseudoVoigt::* field, const std::string& unit) {
      add(name, true, unit, [&](std::size_t index) { return on_axis(index, &FittedPeak::value, field); });
      add(name + "_sigma", true, unit, [&](std::size_t index) { return on_axis(index, &FittedPeak::sigma, field); });
    };
    add_pair("centre", &PseudoVoigt::centre, curves.unit());
    add_pair("width", &PseudoVoigt::width, curves.unit());
    add_pair("area", &PseudoVoigt::area, "");
    add_pair("eta", &PseudoVoigt::eta, "");
    add("failure", true, "", [&](std::size_t index) { return static_cast<std::uint8_t>(peaks_[index].status); });
    const auto found = [&](std::size_t curve) {
      const auto own = std::span(peaks_).subspan(curve * peaks, peaks);
      return static_cast<std::size_t>(std::ranges::count(own, PeakStatus::found, &FittedPeak::status));
    };
    add("chi2", false, "", [&](std::size_t curve) {
      return fits_[curve].has_scale && found(curve) > 0 ? fits_[curve].fit.chi2 : blank_value<double>();
    });
    add("converged", false, "", [&](std::size_t curve) { return static_cast<std::uint8_t>(found(curve) == peaks); });
    add("window_low", false, curves.unit(), [&](std::size_t curve) { return fits_[curve].window.low; });
    add("window_high", false, curves.unit(), [&](std::size_t curve) { return fits_[curve].window.high; });
    const std::size_t terms = settings_.task.baseline_terms;
    Array& baseline = rows.results.emplace_back(frame_column("baseline", fits_.size() * terms, [&](std::size_t index) {
      return found(index / terms) > 0 ? fits_[index / terms].fit.baseline[index % terms] : blank_value<double>();
    }));
    shape.push_back(terms);
    dims.emplace_back("term");
    baseline.shape = std::move(shape);
    baseline.dims = std::move(dims);
    return rows;
  }

  const FitSettings& settings_;
  SeriesContext& series_;
  std::shared_ptr<const fitting::FitInput> input_;
  std::optional<double> wavelength_;
  StepThreads<FitScratch> threads_;
  FitScratch scratch_;
  Range window_;
  fitting::PeakTrack home_{0, {}};
  /// One for each sector.
  std::vector<FitCourse> courses_;
  /// About how many rows pass between moves of the window.
  std::size_t steady_rows_ = 0;
  std::array<bool, 8> warned_{};
  /// Of the present batch.
  std::vector<CurveFit> fits_;
  std::vector<FittedPeak> peaks_;
};

class FitProduct final : public Product {
 public:
  explicit FitProduct(ProductSettings& settings) {
    settings_.array = fitting::take_fit_input(settings);
    settings_.input = settings.needs.products.front();
    settings_.name = settings.name;
    settings_.window = fitting::Window::read(settings, "fit", "the window around the peaks, as LO:HI or [LO, HI]");
    read_peaks(settings);
    SettingKey shape = declared_key("shape");
    shape.kind = SettingKey::Kind::choice;
    shape.choices = shape.value_name;
    settings_.task.shape = settings.find("shape").get<fitting::PeakShape>(shape);
    settings.record["shape"] = shape.choice_words()[static_cast<std::size_t>(settings_.task.shape)];
    settings_.task.baseline_terms = settings.take<std::size_t>("baseline_degree") + 1;
    settings_.follow = settings.take<bool>("follow");
  }

  [[nodiscard]] CompiledProduct compile(const Reduction& reduction, GraphBuilder& graph) const override {
    const CompiledProduct& curves = graph.products.at(settings_.input);
    settings_.window.check(graph.nodes[curves.node].layout, settings_.input, graph.request);
    const auto input = std::make_shared<const fitting::FitInput>(reduction, graph);
    const auto step = [this, input, wavelength = graph.wavelength, threads = graph.threads](SeriesContext& series) {
      return std::make_unique<FitStep>(settings_, input, wavelength, threads, series);
    };
    CompiledProduct fit{.node = graph.add_step(curves.node, step, StepTiming::apart),
                        .description = curves.description,
                        .place = curves.place};
    fit.description.radial_edges.reset();
    if (graph.nodes[fit.node].layout.axes.empty()) fit.description.azimuth_edges.reset();
    graph.findings[fitting::sector_correlation_of(reduction.name)] = nlohmann::json(input->sector_correlation()).dump();
    return fit;
  }

 private:
  void read_peaks(ProductSettings& settings) {
    const SettingsTable& table = settings.find("peaks");
    settings.record["peaks"] = 1;
    if (!table.has("peaks")) return;
    const Range& window = settings_.window.written;
    const std::string expected = fmt::format("a count from 1 to {}, or a list of rising centres between {:g} and {:g}",
                                             most_fitted_peaks, window.low, window.high);
    const std::vector<double> numbers = read_numbers(table, "peaks", ",", expected);
    if (numbers.empty() || numbers.size() > most_fitted_peaks) table.refuse("peaks", expected);
    if (numbers.size() == 1 && !table.json().at("peaks").is_array() && numbers[0] == std::floor(numbers[0])) {
      if (numbers[0] < 1 || numbers[0] > most_fitted_peaks) table.refuse("peaks", expected);
      settings.record["peaks"] = settings_.task.peaks = static_cast<std::size_t>(numbers[0]);
      return;
    }
    const bool rise = std::ranges::adjacent_find(numbers, std::greater_equal{}) == numbers.end();
    if (!rise || numbers.front() <= window.low || numbers.back() >= window.high) table.refuse("peaks", expected);
    settings.record["peaks"] = settings_.centres = numbers;
    settings_.task.peaks = numbers.size();
  }

  FitSettings settings_;
};

}  // namespace

ProductKind fit_kind() {
  using enum SettingKey::Kind;
  using enum SettingKey::Scope;
  // clang-format off
  static constexpr SettingKey keys[] = {
      {.name = "fit", .kind = value, .value_name = "LO:HI", .help = "The window in which peaks are fitted",
       .scope = table_only},
      {.name = "peaks", .kind = value, .value_name = "N|X0,X1,...",
       .help = "How many peaks there are, or a list of where they begin", .if_unset = "1", .scope = table_only},
      {.name = "shape", .kind = value, .value_name = "pseudo_voigt|gaussian|lorentzian",
       .help = "The peaks' shape: pseudo_voigt, gaussian or lorentzian", .preset = "pseudo_voigt", .scope = table_only,
       .manual = "`pseudo_voigt`, `gaussian` or `lorentzian`"},
      {.name = "baseline_degree", .kind = integer, .help = "The degree of the polynomial under the peaks",
       .preset = "1", .bounds = {0, 5}, .scope = table_only},
      {.name = "follow", .kind = boolean, .help = "Move the window with peaks that drift", .preset = "true",
       .scope = table_only},
  };
  // clang-format on
  return {.name = "fit",
          .keys = keys,
          .implied_by = {"fit"},
          .read = read_product<FitProduct>,
          .example_key = "fit",
          .example = "29.5, 31.5",
          .input_key = "input",
          .needs_errors = true,
          .window_keys = {"fit"}};
}

}  // namespace ringstream
