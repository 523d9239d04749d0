// The settings that say which pixels go to which bin.

#include <algorithm>

#include "core/errors.hpp"
#include "pipeline/settings/reduction_kinds.hpp"
#include "pipeline/settings/reduction_values.hpp"
#include "reduce/geometry/units.hpp"
#include "settings/windows.hpp"

namespace ringstream {
namespace {

constexpr std::int64_t default_pattern_bins = 1000;
constexpr std::int64_t default_profile_bins = 360;
constexpr std::int64_t default_peak_bins = 100;

class BinningReader {
 public:
  BinningReader(ReductionLayers& layers, SettingsRecord& record, BinnedRequest& request)
      : layers_(layers), record_(record), binning_(request.binning), window_unit_(request.window_unit) {}

  void pattern() {
    unit();
    if (!edges()) {
      binning_.radial.bins = count(layers_.find("bins"), "bins", default_pattern_bins, 1);
      spacing();
    }
    sector();
  }

  void cake() {
    binning_.kind = BinningRequest::Kind::cake;
    unit();
    two_counts("cake", "RxA or [R, A], the numbers of radial and azimuthal bins, such as 500x36");
    if (!edges()) {
      spacing();
    } else if (binning_.radial.bins + 1 != binning_.radial.edges.size()) {
      layers_.find("cake").refuse(
          "cake", fmt::format("{}x{}, to fit the edges", binning_.radial.edges.size() - 1, binning_.azimuthal.bins));
    }
    slices();
  }

  void profile() {
    binning_.kind = BinningRequest::Kind::profile;
    unit();
    binning_.azimuthal.bins = count(layers_.find("profile"), "profile", default_profile_bins, 1);
    radial_range();
    slices();
  }

  void peak() {
    unit();
    const SettingsTable& table = layers_.find("peak");
    binning_.radial.range = read_range(table, "peak");
    if (!binning_.radial.range) table.refuse("peak", "the window around the peak, as LO:HI or [LO, HI]");
    note_window(table, "peak", {binning_.radial.range->low, binning_.radial.range->high});
    binning_.radial.bins = count(layers_.find_own("bins"), "bins", default_peak_bins, 5);
    sector();
  }

  void map() {
    binning_.kind = BinningRequest::Kind::map;
    std::string q_unit = unit_of_reduction(layers_);
    if (q_unit != "q_nm^-1" && q_unit != "q_A^-1") {
      if (layers_.states("unit")) layers_.find("unit").refuse("unit", "q_nm^-1 or q_A^-1 for a map");
      q_unit = default_radial_unit;
    }
    record_.set_text("unit", q_unit);
    binning_.radial.unit = "qip" + q_unit.substr(1);
    binning_.azimuthal.unit = "qoop" + q_unit.substr(1);
    two_counts("map", "IxO or [I, O], the numbers of bins in and out of the sample's plane, such as 200x100");
    binning_.radial.range = map_range("qip_range", q_unit);
    binning_.azimuthal.range = map_range("qoop_range", q_unit);
    binning_.grazing.incident_angle = angle("incident_angle");
    binning_.grazing.tilt_angle = angle("tilt_angle");
    const std::int64_t orientation = layers_.find("sample_orientation").integer("sample_orientation", 1, 8).value_or(1);
    binning_.grazing.sample_orientation = static_cast<int>(orientation);
    record_.set_integer("sample_orientation", static_cast<std::size_t>(orientation));
  }

  void split(std::optional<Split> preferred) {
    const SettingsTable& table = preferred ? layers_.find_own("split") : layers_.find("split");
    const std::initializer_list<std::string_view> names = {"none", "bbox", "full"};
    // pyFAI calls the first "no".
    const std::optional<std::size_t> index = table.text("split") == "no" ? 0 : table.choice("split", names);
    binning_.split = index ? static_cast<Split>(*index) : preferred.value_or(Split::bbox);
    record_.set_text("split", names.begin()[static_cast<std::size_t>(binning_.split)]);
  }

 private:
  void unit() {
    binning_.radial.unit = unit_of_reduction(layers_);
    record_.set_text("unit", binning_.radial.unit);
  }

  std::size_t count(const SettingsTable& table, std::string_view key, std::int64_t fallback, std::int64_t least) {
    const auto value = static_cast<std::size_t>(table.integer(key, least, most_axis_bins).value_or(fallback));
    record_.set_integer(key, value);
    return value;
  }

  void two_counts(std::string_view key, std::string_view expected) {
    const auto [radial, azimuthal] = read_bin_counts(layers_.find(key), key, expected);
    binning_.radial.bins = radial;
    binning_.azimuthal.bins = azimuthal;
    record_.set_text(key, fmt::format("{}x{}", radial, azimuthal));
  }

  /// It is recorded as it was written, since converting it may take each series' own wavelength.
  void note_window(const SettingsTable& table, std::string_view key, const std::vector<double>& numbers) {
    const std::string written = layers_.window_unit(table, key);
    if (written != binning_.radial.unit) {
      const bool is_radius = find_unit(written).quantity == Quantity::radius;
      if (is_radius != (find_unit(binning_.radial.unit).quantity == Quantity::radius)) {
        throw InputError("{} was written in {}, which cannot be converted to {} for '{}'; give it again in that unit",
                         table.where(key), written, binning_.radial.unit, layers_.name());
      }
      window_unit_ = written;
    }
    record_.set_window(key, numbers, window_unit_);
  }

  std::optional<Range> map_range(std::string_view key, const std::string& q_unit) {
    const SettingsTable& table = layers_.find(key);
    std::optional<Range> ends = read_range(table, key);
    if (!ends) return std::nullopt;
    const Unit& written = find_unit(layers_.window_unit(table, key));
    if (written.quantity != Quantity::q) table.refuse(key, "a range in q_nm^-1 or q_A^-1");
    for (double* end : {&ends->low, &ends->high}) *end = convert_position(*end, written, find_unit(q_unit), {});
    record_.set_range(key, ends);
    return ends;
  }

  double angle(std::string_view key) {
    const double degrees = layers_.find(key).number(key).value_or(0);
    record_.set_number(key, degrees);
    return degrees;
  }

  /// A table that chooses another unit than the top level's range is in does not inherit that range.
  void radial_range() {
    const bool inherits =
        !layers_.states("unit") || layers_.window_unit(layers_.top(), "range") == binning_.radial.unit;
    const SettingsTable& table = inherits ? layers_.find("range") : layers_.find_own("range");
    const std::optional<Range> ends = binning_.radial.range = read_range(table, "range");
    if (ends) note_window(table, "range", {ends->low, ends->high});
  }

  void spacing() {
    radial_range();
    binning_.radial.logarithmic = layers_.find("log_bins").boolean("log_bins").value_or(false);
    if (binning_.radial.logarithmic) record_.set_boolean("log_bins", true);
  }

  bool edges() {
    const SettingsTable& table = layers_.find("edges");
    if (!is_switched_on(table, "edges")) return false;
    constexpr std::string_view expected = "two or more rising numbers, as [X0, X1, ...] or X0,X1,...";
    std::vector<double>& edges = binning_.radial.edges;
    edges = read_numbers(table, "edges", ",", expected);
    if (edges.size() < 2 || std::ranges::adjacent_find(edges, std::greater_equal{}) != edges.end()) {
      table.refuse("edges", expected);
    }
    note_window(table, "edges", edges);
    return true;
  }

  void slices() {
    binning_.first_slice_centre = layers_.find("first_slice_centre").number("first_slice_centre");
    if (binning_.first_slice_centre) {
      record_.set_number("first_slice_centre", *binning_.first_slice_centre);
    } else {
      sector();
    }
  }

  void sector() {
    binning_.azimuthal.range = read_sector(layers_.find("azimuth_range"), "azimuth_range");
    record_.set_range("azimuth_range", binning_.azimuthal.range);
  }

  ReductionLayers& layers_;
  SettingsRecord& record_;
  BinningRequest& binning_;
  std::string& window_unit_;
};

}  // namespace

std::string unit_of_reduction(ReductionLayers& layers) {
  return read_radial_unit(layers.find("unit"), "unit").value_or(std::string(default_radial_unit));
}

void read_binning(ReductionKind kind, std::optional<Split> default_split, ReductionLayers& layers,
                  SettingsRecord& record, BinnedRequest& request) {
  BinningReader reader(layers, record, request);
  switch (kind) {  // clang-format off
    case ReductionKind::cake: reader.cake(); break;
    case ReductionKind::profile: reader.profile(); break;
    case ReductionKind::map: reader.map(); break;
    case ReductionKind::peak: reader.peak(); break;
    default: reader.pattern();
  }  // clang-format on
  reader.split(default_split);
  try {
    BinningRequest as_written = request.binning;
    if (!request.window_unit.empty()) as_written.radial.unit = request.window_unit;
    check_binning(as_written);
  } catch (const InputError& error) {
    throw InputError("reduction '{}': {}", layers.name(), error.what());
  }
}

}  // namespace ringstream
