#include "pipeline/saving/text_sink.hpp"

#include <algorithm>

#include "core/errors.hpp"
#include "core/log.hpp"
#include "core/version.hpp"
#include "storage/nexus/new_file.hpp"
#include "storage/nexus/output_data.hpp"

namespace ringstream {
namespace {

using nexus::find_array;

/// The axis that a text file of this output runs along; null if it has no such file.
const Array* text_axis(const Patterns& patterns) {
  const Array* intensity = find_array(patterns, "intensity");
  if (intensity == nullptr || (intensity->dims.size() != 2 && intensity->dims.back() != "radial")) return nullptr;
  return find_array(patterns, intensity->dims.back());
}

/// The time, the exposure and the beamline's values.
void note_row_scalars(const Patterns& patterns, std::size_t row, TextPattern& text) {
  for (const Array& array : patterns.arrays) {
    if (!array.per_frame() || array.shape.size() != 1) continue;
    visit_type(array.type, [&]<typename T>(T) {
      text.notes.emplace_back(array.name, fmt::format("{}", array.data.as<const T>()[row]));
    });
  }
}

}  // namespace

TextSink::TextSink(TextSinkOptions options) : options_(std::move(options)) {
  if (options_.folder.empty()) options_.folder = ".";
  std::ranges::sort(options_.formats);
  options_.formats.erase(std::unique(options_.formats.begin(), options_.formats.end()), options_.formats.end());

  std::error_code error;
  std::filesystem::create_directories(options_.folder, error);
  if (error) throw InputError("cannot make the folder {}: {}", options_.folder.string(), error.message());
  for (const auto& item : std::filesystem::directory_iterator(options_.folder, error)) {
    const std::string name = item.path().filename().string();
    const auto has_format = [&](TextFormat format) { return name.ends_with(fmt::format(".{}", name_of(format))); };
    if (name.starts_with(options_.stem + "_") && std::ranges::any_of(options_.formats, has_format)) {
      if (!options_.overwrite)
        throw InputError("{} exists; choose another name or folder, or pass --overwrite", item.path().string());
      ++old_files_;
    }
  }
}

void TextSink::check(const Recipe& recipe) const {
  const bool needs_errors = std::ranges::binary_search(options_.formats, TextFormat::xye);
  bool any = false;
  for (const OutputDescription& output : recipe.outputs()) {
    if (text_axis(output.layout) == nullptr) continue;
    any = true;
    if (needs_errors && find_array(output.layout, "sigma") == nullptr) {
      throw InputError("an .xye file has errors, and '{}' has none; pass --errors poisson, or export .xy", output.name);
    }
  }
  if (!any) throw InputError("there is nothing to export as text; expected a pattern, a profile or a cake");
}

void TextSink::warn_of_old_files() const {
  if (old_files_ == 0) return;
  log::warning("{} still has {} files named {}_* from an earlier run, which this one did not replace",
               options_.folder.string(), old_files_, options_.stem);
}

void TextSink::begin(const SeriesStart& /*start*/) { ++series_; }

void TextSink::use_recipe(const std::shared_ptr<const Recipe>& recipe, std::uint64_t /*config*/) {
  recipe_.reset();
  check(*recipe);
  recipe_ = recipe;
}

void TextSink::add(std::span<const FrameInfo> /*frames*/, std::span<const Patterns> patterns) {
  if (!recipe_) return;
  for (const Patterns& each : patterns) {
    const auto output = std::ranges::find(recipe_->outputs(), each.name, &OutputDescription::name);
    if (output != recipe_->outputs().end() && text_axis(each) != nullptr) export_rows(*output, each);
  }
}

void TextSink::export_rows(const OutputDescription& output, const Patterns& patterns) {
  const Array& axis = *text_axis(patterns);
  const Array& intensity = *find_array(patterns, "intensity");
  const Array* sigma = find_array(patterns, "sigma");
  const Array* slices = intensity.dims.size() == 3 ? find_array(patterns, intensity.dims[1]) : nullptr;
  const std::size_t slice_count = slices == nullptr ? 1 : slices->shape.front();
  const std::size_t bins = axis.shape.front();
  const auto numbers = find_array(patterns, "frame")->data.as<const std::uint64_t>();
  const std::string stem = series_ > 1 ? fmt::format("{}_{}", options_.stem, series_) : options_.stem;

  for (std::size_t index = 0; index < numbers.size() * slice_count; ++index) {
    const std::size_t row = index / slice_count;
    TextPattern text{.unit = axis.unit,
                     .positions = axis.data.as<const double>(),
                     .intensity = intensity.data.as<const float>().subspan(index * bins, bins),
                     .notes = {{"ringstream", std::string(version())},
                               {"settings", output.settings_json},
                               {"poni", recipe_->provenance().poni_text}}};
    if (sigma != nullptr) text.sigma = sigma->data.as<const float>().subspan(index * bins, bins);
    note_row_scalars(patterns, row, text);
    std::string name = fmt::format("{}_{}_{:06}", stem, patterns.name, numbers[row]);
    if (slices != nullptr) {
      text.notes.emplace_back(slices->name, fmt::format("{}", slices->data.as<const double>()[index % slice_count]));
      name += fmt::format("_{:03}", index % slice_count);
    }
    write(name, text);
  }
}

void TextSink::write(const std::string& name, const TextPattern& pattern) {
  for (const TextFormat format : options_.formats) {
    const std::string text = format_pattern(pattern, format);
    const std::filesystem::path path = options_.folder / fmt::format("{}.{}", name, name_of(format));
    if (std::error_code ignored; old_files_ > 0 && std::filesystem::exists(path, ignored)) --old_files_;
    NewFile file = NewFile::create(path.string(), options_.overwrite);
    try {
      file.write(0, std::as_bytes(std::span(text)));
      file.close();
    } catch (const IoError&) {
      // Half a pattern looks like a whole one.
      file.remove();
      throw;
    }
  }
}

}  // namespace ringstream
