#include "pipeline/export/options.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/errors.hpp"
#include "core/spot_arrays.hpp"
#include "pipeline/export/grids.hpp"
#include "reduce/motion/motion.hpp"
#include "reduce/recipe/map_arrays.hpp"
#include "storage/images/header_fields.hpp"
#include "storage/results/saved_maps.hpp"

namespace ringstream {
namespace {

bool names_reduction(std::string_view given, const std::string& reduction) {
  return given == reduction || given.starts_with(reduction + ".");
}

std::vector<std::string> listed_export_words(const SettingsTable& settings, std::string_view key) {
  std::vector<std::string> words;
  for (const std::string& given : settings.texts(key)) {
    images::for_each_piece(given, ",", [&](std::string_view word) { words.emplace_back(word); });
  }
  return words;
}

bool lacks_errors_for(TextFormat format, const Patterns& layout, const Array& curves) {
  return needs_errors(format) && errors_of(layout, curves) == nullptr;
}

std::optional<std::string> axis_misfit(TextFormat format, const OutputDescription& output, const Array& curves,
                                       std::optional<double> wavelength) {
  // Its rows bring their own.
  if (output.row_per_frame && find_array(output.layout, pose_wavelength_array) != nullptr) wavelength = 1e-10;
  return unit_misfit(format, axis_of(output.layout, curves.dims.back())->unit, wavelength);
}

}  // namespace

bool ExportOptions::takes(const std::string& reduction) const {
  return reductions.empty() ||
         std::ranges::any_of(reductions, [&](const std::string& given) { return names_reduction(given, reduction); });
}

std::string ExportOptions::array_of(const std::string& reduction) const {
  for (const std::string& given : reductions) {
    if (given != reduction && names_reduction(given, reduction)) return given.substr(reduction.size() + 1);
  }
  return "";
}

bool ExportOptions::takes_row(const Patterns& patterns, std::size_t row) const {
  return !frames || frames->contains(find_array(patterns, "frame")->data.as<const std::uint64_t>()[row]);
}

bool ExportOptions::has(TextFormat format) const { return std::ranges::find(formats, format) != formats.end(); }

std::span<const SettingKey> export_keys() {
  using enum SettingKey::Kind;
  // clang-format off
  static constexpr SettingKey keys[] = {
      {.name = "export", .kind = values, .value_name = "xy|xye|chi|fxye|qye|dat|txt|csv|nxcansas",
       .help = "Also write the results for other programs: xy, xye, chi and fxye in 2theta, qye, dat and nxcansas in "
               "1/A, txt in its own unit, csv for scalars",
       .manual = "Also write the results [for other programs](export.md). May be repeated"},
      {.name = "export_reduction", .kind = values, .value_name = "NAME",
       .help = "Export only this reduction, or NAME.ARRAY of it; may be repeated", .if_unset = "all"},
      {.name = "export_name", .kind = value, .value_name = "TEMPLATE",
       .help = "The exported files' names: auto, plain, or such as {sample}_{frame}_{temperature}", .preset = "auto",
       .manual = "The exported files' [names](export.md#names)"},
  };
  // clang-format on
  return keys;
}

ExportOptions read_export_options(const SettingsTable& settings, std::string_view formats, std::string_view reductions,
                                  std::string_view name) {
  ExportOptions options{.reductions = listed_export_words(settings, reductions)};
  options.name = loading_for_key(settings, name, [&] { return ExportName(settings.text(name).value_or("auto")); });
  for (const std::string& word : listed_export_words(settings, formats)) {
    const TextFormat format = loading_for_key(settings, formats, [&] { return parse_text_format(word); });
    if (!options.has(format)) options.formats.push_back(format);
  }
  std::set<std::string> products;
  for (const std::string& given : options.reductions) {
    if (!products.insert(given.substr(0, given.find('.'))).second) settings.refuse(reductions, "each reduction once");
  }
  if (options.formats.empty() && (settings.from_flag(reductions) || settings.from_flag(name))) {
    settings.refuse(formats, "xy, xye, chi, fxye, qye, dat, txt, csv or nxcansas");
  }
  return options;
}

std::optional<double> wavelength_of_rows(const OutputDescription& output, const std::string& settings_json,
                                         std::optional<double> wavelength) {
  // That key is recorded only if the wavelength varies. In 2θ, the calibration's would be taken for that of the summed
  // frames, and put their peaks at another q.
  const bool varies = settings_json.find("\"common_axis\":") != std::string::npos;
  return varies && !output.row_per_frame && output.layout.unit.starts_with("2th") ? std::nullopt : wavelength;
}

std::set<TextFormat> row_formats(const ExportOptions& options, const OutputDescription& output,
                                 std::optional<double> wavelength) {
  if (!options.takes(output.name)) return {};
  const Array* curves = curve_array(output.layout, options.array_of(output.name));
  std::set<TextFormat> formats;
  for (const TextFormat format : options.formats) {
    if (format == TextFormat::csv) continue;
    if (curves != nullptr) {
      const bool fits =
          !axis_misfit(format, output, *curves, wavelength) && !lacks_errors_for(format, output.layout, *curves);
      formats.insert(fits ? format : TextFormat::txt);
    } else if (format == TextFormat::txt && grids_of(output.layout).size() > 1) {
      formats.insert(format);
    }
  }
  return formats;
}

void ExportCheck::add(const OutputDescription& described, std::optional<double> wavelength) {
  OutputDescription output = described;
  if (is_scan_map(output.layout)) give_map_rows(output.layout);
  outputs_.insert(output.name);
  if (!options_.takes(output.name)) return;
  const std::string array = options_.array_of(output.name);
  if (!array.empty() && find_array(output.layout, array) == nullptr) {
    for (const Array& each : output.layout.arrays) {
      if (is_per_spot(each) || (each.per_frame() && !describes_frames(each.name)))
        outputs_.insert(output.name + "." + each.name);
    }
    return;
  }
  found_.insert(array.empty() ? output.name : output.name + "." + array);
  // Scalars that are asked for by name are a table in txt too.
  if (!options_.reductions.empty() || grids_of(output.layout).size() > 1) used_.insert(TextFormat::txt);
  const Array* curves = curve_array(output.layout, array);
  if (curves == nullptr) return;
  for (const TextFormat format : options_.formats) {
    if (format == TextFormat::csv) continue;
    if (const std::optional<std::string> misfit = axis_misfit(format, output, *curves, wavelength)) {
      misfits_[format] = fmt::format("in '{}', {}", output.name, *misfit);
      continue;
    }
    used_.insert(format);
    if (!lacks_errors_for(format, output.layout, *curves)) continue;
    // An operator cannot be given errors by a setting.
    if (!output.settings_json.empty() || !options_.reductions.empty()) {
      without_errors_ = fmt::format("an .{} file has errors, and '{}' has none", name_of(format), output.name);
    }
  }
}

void ExportCheck::add(const Recipe& recipe) {
  const Provenance& used = recipe.provenance();
  for (const OutputDescription& output : recipe.outputs()) {
    add(output, wavelength_of_rows(output, used.settings_json, used.wavelength));
  }
}

void ExportCheck::require_fit(bool names_too) const {
  for (const std::string& given : options_.reductions) {
    if (found_.contains(given)) continue;
    if (names_too) throw InputError("there is no '{}' to export; expected one of {}", given, fmt::join(outputs_, ", "));
    if (found_.empty()) return;
  }
  if (!without_errors_.empty()) {
    throw InputError("{}; pass --errors poisson when you reduce, or export .xy or .dat", without_errors_);
  }
  for (const TextFormat format : options_.formats) {
    if (format == TextFormat::csv || used_.contains(format)) continue;
    if (const auto misfit = misfits_.find(format); misfit != misfits_.end()) {
      throw InputError("cannot export {}: {}; txt takes any unit", name_of(format), misfit->second);
    }
    throw InputError(
        "there is nothing to export as {}, which takes a pattern, a profile or a cake; txt also takes maps, "
        "and csv takes scalars",
        name_of(format));
  }
}

}  // namespace ringstream
