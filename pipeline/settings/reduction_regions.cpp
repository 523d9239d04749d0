// The settings of regions: rectangles, rings and label images.

#include <algorithm>
#include <cmath>

#include "core/errors.hpp"
#include "pipeline/settings/reduction_keys.hpp"
#include "pipeline/settings/reduction_kinds.hpp"
#include "pipeline/settings/reduction_values.hpp"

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

Region read_one_region(const SettingsTable& regions, const std::string& name, ReductionLayers& layers,
                       SettingsRecord& record) {
  check_output_name(name, regions.where(name));
  const SettingsTable table = regions.table(name, region_keys());
  const std::optional<Range> radial = read_range(table, "ring");
  const bool is_rectangle = table.has("rows") || table.has("columns");
  if (is_rectangle == radial.has_value() || (is_rectangle && (table.has("unit") || table.has("azimuth_range")))) {
    regions.refuse(name, "either rows and columns, or ring with perhaps unit and azimuth_range");
  }
  if (is_rectangle) {
    return {name, Rectangle{read_pixel_span(table, "rows", record), read_pixel_span(table, "columns", record)}};
  }
  // Reading the reduction's unit checks it, and marks it as used.
  unit_of_reduction(layers);
  const std::optional<std::string> own_unit = read_radial_unit(table, "unit");
  if (own_unit && read_window_unit(table, "ring").value_or(*own_unit) != *own_unit) {
    table.refuse("ring", fmt::format("a ring in {}, the region's unit", *own_unit));
  }
  const Ring ring{.unit = own_unit.value_or(layers.window_unit(table, "ring")),
                  .radial = *radial,
                  .azimuth = read_sector(table, "azimuth_range")};
  record.set_text("unit", ring.unit);
  record.set_range("ring", ring.radial);
  record.set_range("azimuth_range", ring.azimuth);
  return {name, ring};
}

}  // namespace

RegionsRequest read_regions(ReductionLayers& layers, SettingsRecord& record) {
  RegionsRequest request;
  const SettingsTable& own = layers.find("regions");
  const SettingsTable regions = own.table("regions");
  SettingsRecord recorded;
  for (const std::string& name : regions.names()) {
    SettingsRecord one;
    request.regions.push_back(read_one_region(regions, name, layers, one));
    recorded.set_json(name, one.text());
  }
  record.set_json("regions", recorded.text());

  if (const SettingsTable& table = layers.find("labels"); is_switched_on(table, "labels")) {
    ReductionFiles::load_labels(table, request);
    record.set_text("labels", absolute_location(*table.text("labels")));
  }
  std::vector<std::string> names = request.names();
  if (names.empty()) own.refuse("regions", "at least one region, or a label image in labels");
  std::ranges::sort(names);
  if (const auto twice = std::ranges::adjacent_find(names); twice != names.end()) {
    throw InputError("{} has the name of a label in {}; rename it", regions.where(*twice), request.labels.origin);
  }
  return request;
}

}  // namespace ringstream
