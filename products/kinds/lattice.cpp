// The unit cell of a known phase, refined in each row of a pattern.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/log.hpp"
#include "core/text_file.hpp"
#include "products/binning/moving_bins.hpp"
#include "products/crystal/cell_fit.hpp"
#include "products/crystal/spacings.hpp"
#include "products/fitting/fit_input.hpp"
#include "products/settings/files.hpp"
#include "products/steps/step_threads.hpp"

namespace ringstream {
namespace {

struct LatticeSettings {
  std::string name;
  std::string input;
  std::string array;
  std::optional<fitting::Window> window;
  std::optional<crystal::Phase> phase;
  double max_strain = 0;
};

struct LatticeScratch {
  crystal::CellFitter fitter;
  fitting::Points points;
  std::vector<double> numbers;
  crystal::SpacedBins bins;
};

void reverse_lattice_points(fitting::Points& points) {
  for (auto* column : {&points.y, &points.weight, &points.spread}) {
    std::ranges::reverse(std::span(*column).first(points.size));
  }
  for (fitting::Points::Faint& faint : points.faint) faint.point = points.size - 1 - faint.point;
  for (std::size_t lag = 1; lag * points.x.size() <= points.correlation.size() && lag < points.size; ++lag) {
    std::ranges::reverse(std::span(points.correlation).subspan((lag - 1) * points.x.size(), points.size - lag));
  }
}

class LatticeStep final : public Step {
 public:
  LatticeStep(const LatticeSettings& settings, std::shared_ptr<const fitting::FitInput> input,
              std::shared_ptr<const crystal::Spacings> spacings, std::size_t threads, SeriesContext& series)
      : settings_(settings),
        series_(series),
        input_(std::move(input)),
        spacings_(std::move(spacings)),
        threads_(threads) {}

  Rows add(const Rows& rows) override {
    const fitting::Curves curves(rows, settings_.array);
    if (curves.values == nullptr) return fitting::rows_made_from(rows);
    if (!curves.has_axis() || curves.is_cake() || curves.is_profile()) {
      throw InputError("its input '{}' is not a pattern; for one direction, give a pattern an azimuth_range",
                       settings_.input);
    }
    if (bins_.positions.empty()) start(curves, rows.find(pose_wavelength_array) != nullptr);
    cells_.resize(rows.size());
    threads_.for_each(rows.size(), 1, [&](std::size_t row, LatticeScratch& scratch) {
      cells_[row] = fit_row(rows, curves, row, scratch);
    });
    warn_of_failures(rows);
    return results_of(rows);
  }

  [[nodiscard]] std::size_t most_joined_rows(const Rows& first) const override { return first.size() < 64 ? 256 : 0; }

 private:
  void start(const fitting::Curves& curves, bool in_scan) {
    spacings_->choose_bins(curves.centres(), curves.unit(), {}, bins_);
    if (in_scan) return;
    const std::vector<double>& positions = bins_.positions;
    if (positions.size() < 20) {
      throw InputError("its range holds {} bins of '{}', which runs from {:g} to {:g} {}; expected at least 20",
                       positions.size(), settings_.input, curves.centres().front(), curves.centres().back(),
                       curves.unit());
    }
    const crystal::Phase& phase = *settings_.phase;
    const std::size_t lines = lines_within(phase, positions.front(), positions.back(), settings_.max_strain).size();
    if (lines > phase.freedom()) return;
    throw InputError(
        "{} of the phase's lines can lie in '{}', between d = {:.4g} and {:.4g} angstroms; expected at "
        "least {}",
        lines, settings_.input, 1 / positions.back(), 1 / positions.front(), phase.freedom() + 1);
  }

  crystal::FittedCell fit_row(const Rows& rows, const fitting::Curves& curves, std::size_t row,
                              LatticeScratch& scratch) const {
    const bool in_scan = !curves.wavelengths.empty();
    if (in_scan && !(curves.wavelengths[row] > 0)) return {.failure = crystal::Failure::no_data};
    if (in_scan) spacings_->choose_bins(curves.centres(row), curves.unit(), curves.wavelengths[row], scratch.bins);
    const crystal::SpacedBins& bins = in_scan ? scratch.bins : bins_;
    if (bins.positions.empty()) return {.failure = crystal::Failure::no_data};
    fitting::Points& points = scratch.points;
    input_->read(rows, curves,
                 {.row = row, .first = static_cast<std::ptrdiff_t>(bins.first), .bins = bins.positions.size()}, points,
                 scratch.numbers);
    if (bins.reversed) reverse_lattice_points(points);
    std::ranges::copy(bins.positions, points.x.begin());
    crystal::FittedCell cell = scratch.fitter.fit(*settings_.phase, settings_.max_strain, points, bins.sampling);
    if (points.errors >= fitting::Errors::relative) cell.chi2 = NAN;
    return cell;
  }

  void warn_of_failures(const Rows& rows) {
    for (std::size_t row = 0; row < cells_.size(); ++row) {
      const crystal::Failure failure = cells_[row].failure;
      if (failure == crystal::Failure::none || std::exchange(warned_[static_cast<std::size_t>(failure)], true))
        continue;
      if (!series_.is_first(fmt::format("failure {} of {}", static_cast<int>(failure), settings_.name))) continue;
      log::warning("'{}' has no cell in frame {}, since {}; such frames are NaN, with failure {}", settings_.name,
                   rows.values<std::uint64_t>("frame")[row], crystal::reason_for(failure), static_cast<int>(failure));
    }
  }

  [[nodiscard]] Rows results_of(const Rows& input) const {
    using crystal::FittedCell;
    Rows rows = fitting::rows_made_from(input);
    rows.unit = input.unit;
    const auto add = [&](std::string name, std::string unit, const auto& value) {
      rows.results.push_back(frame_column(
          std::move(name), cells_.size(), [&](std::size_t row) { return value(cells_[row]); }, std::move(unit)));
    };
    const auto found = [](const FittedCell& cell) { return cell.failure == crystal::Failure::none; };
    const auto if_found = [&](const FittedCell& cell, double number) { return found(cell) ? number : NAN; };
    constexpr const char* names[] = {"a", "b", "c", "alpha", "beta", "gamma", "volume"};
    for (std::size_t index = 0; index < std::size(names); ++index) {
      const std::string name = names[index];
      const std::string unit = index < 3 ? "angstrom" : index < 6 ? "deg" : "angstrom^3";
      add(name, unit, [&](const FittedCell& cell) { return if_found(cell, cell.values[index]); });
      add(name + "_sigma", unit, [&](const FittedCell& cell) { return if_found(cell, cell.sigmas[index]); });
    }
    // From 1 / d in 1/Å to q in 1/nm.
    constexpr double to_q = 20 * std::numbers::pi;
    add("scale", "", [&](const FittedCell& cell) { return if_found(cell, to_q * cell.area); });
    add("scale_sigma", "", [&](const FittedCell& cell) { return if_found(cell, to_q * cell.area_sigma); });
    add("chi2", "", [&](const FittedCell& cell) { return if_found(cell, cell.chi2); });
    add("lines", "", [](const FittedCell& cell) { return static_cast<std::uint32_t>(cell.lines); });
    add("failure", "", [](const FittedCell& cell) { return static_cast<std::uint8_t>(cell.failure); });
    add("converged", "", [&](const FittedCell& cell) { return static_cast<std::uint8_t>(found(cell)); });
    return rows;
  }

  const LatticeSettings& settings_;
  SeriesContext& series_;
  std::shared_ptr<const fitting::FitInput> input_;
  std::shared_ptr<const crystal::Spacings> spacings_;
  StepThreads<LatticeScratch> threads_;
  /// At the calibration's wavelength.
  crystal::SpacedBins bins_;
  std::vector<crystal::FittedCell> cells_;
  std::array<bool, 7> warned_{};
};

class LatticeProduct final : public Product {
 public:
  explicit LatticeProduct(ProductSettings& settings) {
    settings_.array = fitting::take_fit_input(settings);
    settings_.input = settings.needs.products.front();
    settings_.name = settings.name;
    settings_.max_strain = settings.take<double>("max_strain");
    // The top level's range is that of the pattern already.
    if (settings.states("range") && is_switched_on(settings.find_own("range"), "range")) {
      settings_.window = fitting::Window::read(settings, "range", "LO:HI or [LO, HI]");
    }
    read_phase(settings);
  }

  [[nodiscard]] CompiledProduct compile(const Reduction& reduction, GraphBuilder& graph) const override {
    const CompiledProduct& pattern = graph.products.at(settings_.input);
    const Rows& layout = graph.nodes[pattern.node].layout;
    if (layout.find("frame_count") != nullptr && conversion_varies("d_A", layout.unit, graph.request)) {
      throw InputError("'{}' is a sum in {}, which has no one wavelength to tell a spacing by", settings_.input,
                       layout.unit);
    }
    if (settings_.window) settings_.window->check(layout, settings_.input, graph.request);
    const auto spacings = std::make_shared<const crystal::Spacings>(reduction, settings_.window, graph);
    const auto input = std::make_shared<const fitting::FitInput>(reduction, graph);
    const auto step = [this, input, spacings, threads = graph.threads](SeriesContext& series) {
      return std::make_unique<LatticeStep>(settings_, input, spacings, threads, series);
    };
    CompiledProduct lattice{.node = graph.add_step(pattern.node, step, StepTiming::apart),
                            .description = pattern.description,
                            .place = pattern.place};
    lattice.description.radial_edges.reset();
    lattice.description.azimuth_edges.reset();
    return lattice;
  }

  [[nodiscard]] const crystal::Phase& phase() const { return *settings_.phase; }

 private:
  void read_phase(ProductSettings& settings) {
    const SettingsTable& table = settings.find("lattice");
    const bool has_file = is_switched_on(table, "lattice");
    const bool has_group = is_switched_on(settings.find("space_group"), "space_group");
    if (has_file && has_group) table.refuse("space_group", "none beside a CIF file, which has its own");
    if (!has_file && !has_group) table.refuse("lattice", "a CIF file, or else space_group and cell");
    constexpr std::string_view expected = "the cell's lengths in angstroms, and then its angles in degrees";
    std::vector<double> cell;
    if (is_switched_on(settings.find("cell"), "cell")) {
      cell = read_numbers(table, "cell", ",", expected);
      settings.record["cell"] = cell;
    } else if (has_group) {
      table.refuse("cell", expected);
    }
    if (has_group) {
      const auto name = settings.take<std::string>("space_group");
      loading_for_key(table, "space_group",
                      [&] { settings_.phase.emplace(crystal::structure_from_group(name, cell)); });
      return;
    }
    const std::string location = *table.text("lattice");
    settings.record["lattice"] = absolute_location(location);
    const std::size_t mark = std::min(location.rfind("::"), location.size());
    loading_for_key(table, "lattice", [&] {
      std::string text = read_text_file(location.substr(0, mark));
      try {
        crystal::Structure structure =
            crystal::structure_from_cif(std::move(text), location.substr(std::min(mark + 2, location.size())));
        if (!cell.empty()) structure.cell = crystal::whole_cell(cell, structure.operations);
        settings_.phase.emplace(structure);
      } catch (const InputError& error) {
        throw InputError("{}: {}", location, error.what());
      }
    });
  }

  LatticeSettings settings_;
};

}  // namespace

const crystal::Phase* crystal::phase_of(const Product& product) {
  const auto* const lattice = dynamic_cast<const LatticeProduct*>(&product);
  return lattice == nullptr ? nullptr : &lattice->phase();
}

ProductKind lattice_kind() {
  using enum SettingKey::Kind;
  using enum SettingKey::Scope;
  // clang-format off
  static constexpr SettingKey keys[] = {
      {.name = "lattice", .kind = path, .value_name = "FILE.cif",
       .help = "The phase whose cell is refined; FILE.cif::BLOCK names one of several", .scope = table_only},
      {.name = "space_group", .kind = value, .value_name = "SYMBOL",
       .help = "In place of a CIF file: the phase's symbol, such as Fm-3m, or its number", .scope = table_only},
      {.name = "cell", .kind = value, .value_name = "A,B,C,ALPHA,BETA,GAMMA",
       .help = "The cell to start from, in angstroms and degrees", .if_unset = "the CIF file's", .scope = table_only},
      {.name = "max_strain", .kind = number,
       .help = "The fraction by which any spacing may differ from that in the starting cell", .preset = "0.04",
       .bounds = {1e-3, 0.25}, .scope = table_only},
  };
  // clang-format on
  return {.name = "lattice",
          .keys = keys,
          .implied_by = {"lattice", "space_group", "cell"},
          .read = read_product<LatticeProduct>,
          .example_key = "lattice",
          .example = "phase.cif",
          .input_key = "input",
          .needs_errors = true};
}

}  // namespace ringstream
