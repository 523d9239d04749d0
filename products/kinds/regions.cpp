// Raw counts in rectangles, rings and the labels of an image.

#include <algorithm>
#include <cmath>

#include <limits>

#include "core/errors.hpp"
#include "products/product.hpp"
#include "products/settings/values.hpp"

namespace ringstream {
namespace {

std::optional<PixelSpan> read_pixel_span(const SettingsTable& table, std::string_view key, SettingsRecord& record) {
  const std::optional<Range> ends = read_range(table, key);
  if (!ends) return std::nullopt;
  if (ends->low < 0 || ends->high > max_frame_pixels || ends->low != std::floor(ends->low) ||
      ends->high != std::floor(ends->high)) {
    table.refuse(key, "FIRST:END in whole pixels from 0, where END is not included");
  }
  const PixelSpan span{static_cast<std::size_t>(ends->low), static_cast<std::size_t>(ends->high)};
  record.set_text(key, fmt::format("{}:{}", span.first, span.end));
  return span;
}

Region read_one_region(const SettingsTable& regions, const std::string& name, const ProductSettings& settings,
                       SettingsRecord& record) {
  static constexpr SettingKey region_keys[] = {{"rows"}, {"columns"}, {"ring"}, {"unit"}, {"azimuth_range"}};
  blaming(regions.field(name), [&] { check_output_name(name, regions.where(name)); });
  const SettingsTable table = regions.table(name, region_keys);
  const std::optional<Range> radial = read_range(table, "ring");
  const bool is_rectangle = table.has("rows") || table.has("columns");
  if (is_rectangle == radial.has_value() || (is_rectangle && (table.has("unit") || table.has("azimuth_range")))) {
    regions.refuse(name, "either rows and columns, or ring with perhaps unit and azimuth_range");
  }
  if (is_rectangle) {
    return {name, Rectangle{read_pixel_span(table, "rows", record), read_pixel_span(table, "columns", record)}};
  }
  // Reading the reduction's unit checks it, and marks it as used.
  std::ignore = settings.radial_unit();
  const std::optional<std::string> own_unit = read_radial_unit(table, "unit");
  if (own_unit && read_window_unit(table, "ring").value_or(*own_unit) != *own_unit) {
    table.refuse("ring", fmt::format("a ring in {}, the region's unit", *own_unit));
  }
  const Ring ring{.unit = own_unit.value_or(settings.layers.window_unit(table, "ring")),
                  .radial = *radial,
                  .azimuth = read_sector(table, "azimuth_range")};
  record.set_text("unit", ring.unit);
  record.set_range("ring", ring.radial);
  record.set_range("azimuth_range", ring.azimuth);
  settings.needs.units.push_back(ring.unit);
  return {name, ring};
}

RegionsRequest read_regions(const ProductSettings& settings) {
  ReductionLayers& layers = settings.layers;
  SettingsRecord& record = settings.record;
  RegionsRequest request;
  const SettingsTable& own = layers.find("regions");
  const SettingsTable regions = own.table("regions");
  SettingsRecord recorded;
  for (const std::string& name : regions.names()) {
    SettingsRecord one;
    request.regions.push_back(read_one_region(regions, name, settings, one));
    recorded.set_json(name, one.text());
  }
  record.set_json("regions", recorded.text());

  if (const SettingsTable& table = layers.find("labels"); is_switched_on(table, "labels")) {
    ReductionFiles::load_labels(table, request);
    settings.needs.labels = request.labels;
    record.set_text("labels", absolute_location(*table.text("labels")));
  }
  std::vector<std::string> names = request.names();
  if (names.empty()) own.refuse("regions", "at least one region, or a label image in labels");
  std::ranges::sort(names);
  if (const auto twice = std::ranges::adjacent_find(names); twice != names.end()) {
    regions.fail(*twice, fmt::format("{} has the name of a label in {}; rename it", regions.where(*twice),
                                     request.labels.origin));
  }
  return request;
}

Rows region_rows(const EngineRows& batch, ResultPlace place, const std::vector<std::string>& names) {
  const auto of_engine = [&](Buffer IntegrationResult::* field) {
    return batch.rows_of(place, field, DataType::float64);
  };
  const Buffer sum = of_engine(&IntegrationResult::signal);
  const Buffer pixels = of_engine(&IntegrationResult::normalization);
  const Buffer mean = Buffer::allocate(sum.size());
  for (std::size_t index = 0; index < batch.size() * names.size(); ++index) {
    const double count = pixels.as<double>()[index];
    mean.as<double>()[index] = count > 0 ? sum.as<double>()[index] / count : std::numeric_limits<double>::quiet_NaN();
  }

  Rows rows = batch.frames();
  rows.labels["region"] = names;
  const auto add_array = [&](const char* name, const Buffer& data, const char* unit) {
    rows.results.push_back({name, DataType::float64, {batch.size(), names.size()}, {"frame", "region"}, unit, data});
  };
  add_array("sum", sum, "counts");
  add_array("mean", mean, "counts");
  add_array("minimum", of_engine(&IntegrationResult::minimum), "counts");
  add_array("maximum", of_engine(&IntegrationResult::maximum), "counts");
  add_array("pixels", pixels, "");
  return rows;
}

class RegionsProduct final : public Product {
 public:
  explicit RegionsProduct(const ProductSettings& settings) : request_(read_regions(settings)) {}

  [[nodiscard]] CompiledProduct compile(const Reduction& reduction, GraphBuilder& graph) const override {
    const std::shared_ptr<const SparseMatrix> matrix = graph.tables.regions(request_);
    const ResultPlace place =
        graph.integrate(graph.plan_of(reduction), {.matrix = matrix, .sums = true, .extrema = true});

    std::vector<bool> reached(matrix->bins);
    for (const std::uint32_t bin : matrix->bin) reached[bin] = true;
    for (std::size_t index = 0; index < request_.regions.size(); ++index) {
      if (reached[index]) continue;
      graph.warnings.push_back(fmt::format("no pixel lies in the region {}.{}; check its ring and unit", reduction.name,
                                           request_.regions[index].name));
    }
    const auto source = [place, names = parts()](const EngineRows& batch) { return region_rows(batch, place, names); };
    return {.node = graph.add_source(source), .place = place};
  }

  [[nodiscard]] std::vector<std::string> parts() const override { return request_.names(); }

 private:
  RegionsRequest request_;
};

}  // namespace

ProductKind regions_kind() {
  using enum SettingKey::Kind;
  using enum SettingKey::Scope;
  // clang-format off
  static constexpr SettingKey keys[] = {
      {.name = "regions", .kind = file_only, .help = "Rectangles and rings, by name", .scope = table_only},
      {.name = "labels", .kind = path, .value_name = "FILE[::DATASET]", .help = "An image whose numbers name regions",
       .scope = table_only},
  };
  // clang-format on
  return {"regions",
          keys,
          {"regions", "labels"},
          read_product<RegionsProduct>,
          "regions",
          R"({"air": {"rows": [0, 100]}})"};
}

}  // namespace ringstream
