// Patterns, cakes, profiles and maps, which differ only in which pixels go to which bin.

#include <algorithm>

#include "core/errors.hpp"
#include "products/kinds/binned.hpp"
#include "products/settings/values.hpp"
#include "products/settings/windows.hpp"
#include "reduce/geometry/units.hpp"

namespace ringstream {
namespace {

class BinningReader {
 public:
  BinningReader(const ProductSettings& settings, BinnedProduct& product)
      : settings_(settings),
        layers_(settings.layers),
        record_(settings.record),
        binning_(product.binning),
        window_unit_(product.window_unit) {}

  void pattern() {
    unit();
    if (!edges()) {
      binning_.radial.bins = settings_.take<std::size_t>("bins");
      spacing();
    }
    sector();
  }

  void cake() {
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
    unit();
    binning_.azimuthal.bins = settings_.take<std::size_t>("profile");
    radial_range();
    slices();
  }

  void peak() {
    unit();
    const SettingsTable& table = layers_.find("peak");
    binning_.radial.range = read_peak_window(table);
    note_window(table, "peak", {binning_.radial.range->low, binning_.radial.range->high});
    constexpr SettingKey bins{
        .name = "bins", .kind = SettingKey::Kind::integer, .preset = "100", .bounds = {5, most_axis_bins}};
    binning_.radial.bins = settings_.take<std::size_t>(layers_.find_own("bins"), bins);
    sector();
  }

  void map() {
    std::string q_unit = settings_.radial_unit();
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
    binning_.grazing.incident_angle = settings_.take<double>("incident_angle");
    binning_.grazing.tilt_angle = settings_.take<double>("tilt_angle");
    binning_.grazing.sample_orientation = settings_.take<int>("sample_orientation");
  }

 private:
  void unit() {
    binning_.radial.unit = settings_.radial_unit();
    record_.set_text("unit", binning_.radial.unit);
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
        table.fail(
            key,
            fmt::format("{} was written in {}, which cannot be converted to {} for '{}'; give it again in that unit",
                        table.where(key), written, binning_.radial.unit, layers_.name()));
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
    binning_.radial.logarithmic = layers_.find("log_bins").get<bool>(declared_key("log_bins"));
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

  const ProductSettings& settings_;
  ReductionLayers& layers_;
  SettingsRecord& record_;
  BinningRequest& binning_;
  std::string& window_unit_;
};

template <BinningRequest::Kind kind, void (BinningReader::*read_axes)()>
std::shared_ptr<const Product> read_binned_product(const ProductSettings& settings) {
  auto product = std::make_shared<BinnedProduct>(settings, kind, [](const ProductSettings& same, BinnedProduct& made) {
    BinningReader reader(same, made);
    (reader.*read_axes)();
  });
  product->read_errors_and_sums(settings);
  return product;
}

}  // namespace

void read_peak_axes(const ProductSettings& settings, BinnedProduct& product) {
  BinningReader(settings, product).peak();
}

Range read_peak_window(const SettingsTable& table) {
  const std::optional<Range> window = read_range(table, "peak");
  if (!window) table.refuse("peak", "the window around the peak, as LO:HI or [LO, HI]");
  return *window;
}

ProductKind pattern_kind() {
  using enum SettingKey::Kind;
  using enum SettingKey::Scope;
  // clang-format off
  static constexpr SettingKey keys[] = {
      {.name = "bins", .kind = integer, .value_name = "N", .help = "Radial bins of a pattern", .preset = "1000",
       .bounds = {1, most_axis_bins}, .scope = inherited, .label = "Bins", .always_shown = true},
      {.name = "unit", .kind = value, .value_name = "U",
       .help = "Radial unit: q_nm^-1, q_A^-1, 2th_deg, r_mm, d_A, ...", .preset = default_radial_unit,
       .scope = inherited, .label = "Unit", .always_shown = true,
       .manual = "`q_nm^-1`, `q_A^-1`, `2th_deg`, `2th_rad`, `r_mm`, `d_A` or another of pyFAI's radial units"},
      {.name = "range", .kind = value, .value_name = "LO:HI", .help = "Radial range, which may end in its unit",
       .only_once = true, .if_unset = "as pyFAI finds it", .scope = inherited, .label = "Range",
       .manual = "Radial range. Not inherited by a table that states another unit than the range is in"},
      {.name = "log_bins", .kind = boolean, .help = "Space the bins of radial logarithmically", .scope = radial,
       .manual = "Edges in equal ratios; a bin's centre is the geometric mean of its edges"},
      {.name = "edges", .kind = value, .value_name = "X0,X1,...",
       .help = "The edges of the bins of radial, in place of --bins and --range", .scope = radial,
       .manual = "The bins' edges, rising, in place of `bins`, `range` and `log_bins`"},
      {.name = "azimuth_range", .kind = value, .value_name = "LO:HI",
       .help = "Azimuthal range in degrees; may cross 180", .only_once = true, .if_unset = "the full circle",
       .unit = "degrees", .scope = inherited, .label = "Azimuth (°)",
       .manual = "A sector in degrees, from the first angle upwards: `[170, -170]` crosses ±180°"},
      {.name = "split", .kind = choice, .value_name = "none|bbox|full", .help = "Pixel splitting", .preset = "bbox",
       .scope = inherited, .label = "Splitting", .always_shown = true,
       .manual = "Pixel splitting: `none`, `bbox` or `full`"},
      {.name = "channel", .kind = values, .value_name = "NAME", .help = "The Stream V2 channel; may be repeated",
       .if_unset = "the first", .scope = inherited, .manual = "The Stream V2 channel, or a list of them"},
  };
  // clang-format on
  return {"pattern", keys, {}, read_binned_product<BinningRequest::Kind::pattern, &BinningReader::pattern>,
          "bins",    "500"};
}

ProductKind cake_kind() {
  using enum SettingKey::Kind;
  using enum SettingKey::Scope;
  // clang-format off
  static constexpr SettingKey keys[] = {
      {.name = "cake", .kind = value, .value_name = "RxA",
       .help = "Add a reduction named cake, of R radial by A azimuthal bins", .only_once = true, .scope = declaring,
       .label = "Cake", .manual = "Radial by azimuthal bins"},
      {.name = "first_slice_centre", .kind = number,
       .help = "Turns the full circle so that the first slice is centred on this azimuth; excludes azimuth_range",
       .unit = "degrees", .scope = table_only},
  };
  // clang-format on
  return {"cake", keys,    {"cake"}, read_binned_product<BinningRequest::Kind::cake, &BinningReader::cake>,
          "cake", "500x36"};
}

ProductKind profile_kind() {
  using enum SettingKey::Kind;
  using enum SettingKey::Scope;
  // clang-format off
  static constexpr SettingKey keys[] = {
      {.name = "profile", .kind = integer, .help = "Azimuthal bins", .preset = "360", .bounds = {1, most_axis_bins},
       .scope = table_only},
  };
  // clang-format on
  return {"profile", keys, {"profile"}, read_binned_product<BinningRequest::Kind::profile, &BinningReader::profile>,
          "profile", "360"};
}

ProductKind map_kind() {
  using enum SettingKey::Kind;
  using enum SettingKey::Scope;
  // clang-format off
  static constexpr SettingKey keys[] = {
      {.name = "map", .kind = value, .value_name = "IxO", .help = "Bins in the sample's plane by bins out of it",
       .scope = table_only,
       .manual = "Bins in the sample's plane (q∥, `qip`) by bins out of it (q⊥, `qoop`). `unit` is `q_nm^-1` or "
                 "`q_A^-1`; any other is not inherited"},
      {.name = "qip_range", .kind = value, .value_name = "LO:HI", .help = "The range in that plane",
       .if_unset = "all pixels", .scope = table_only},
      {.name = "qoop_range", .kind = value, .value_name = "LO:HI", .help = "The range out of it",
       .if_unset = "all pixels", .scope = table_only},
      {.name = "incident_angle", .kind = number, .help = "In degrees", .preset = "0", .unit = "degrees",
       .scope = table_only},
      {.name = "tilt_angle", .kind = number, .help = "In degrees", .preset = "0", .unit = "degrees",
       .scope = table_only},
      {.name = "sample_orientation", .kind = integer, .help = "pyFAI's, 1 to 8", .preset = "1", .bounds = {1, 8},
       .scope = table_only},
  };
  // clang-format on
  return {"map", keys, {"map"}, read_binned_product<BinningRequest::Kind::map, &BinningReader::map>, "map", "400x200"};
}

}  // namespace ringstream
