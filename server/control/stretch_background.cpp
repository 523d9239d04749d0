#include "server/control/stretch_background.hpp"

#include <algorithm>

#include "products/background/measurement_scale.hpp"
#include "products/rows.hpp"
#include "server/control/last_series.hpp"

namespace ringstream::control {
namespace {

/// Beside the pattern that was asked for, a reduction is left out whose rows would take long to read from the file.
constexpr double most_bytes_beside_pattern = 1e9;

/// Whether a frame's row lacks an operator's correction, or one of the detectors that it merges.
bool is_incomplete_row(const Patterns& rows, std::size_t row) {
  const auto flags = [&](std::string_view name) {
    const Array* const array = find_array(rows, name);
    if (array == nullptr || array->type != DataType::uint8) return std::span<const std::uint8_t>();
    const std::size_t width = array->data.size() / row_count(rows);
    return array->data.as<const std::uint8_t>().subspan(row * width, width);
  };
  return std::ranges::any_of(flags(uncorrected_array), std::identity()) ||
         !std::ranges::all_of(flags(included_array), std::identity());
}

/// The mean of those of a reduction's rows that lie wholly within a stretch.
class StretchMean {
 public:
  StretchMean(live::FrameStretch frames, std::string detector)
      : frames_(std::move(frames)), detector_(std::move(detector)) {}

  /// Throws `InputError` if they were made in another way than those before.
  void add(const Patterns& rows, const std::shared_ptr<const live::RowOrigin>& origin) {
    if (origin && origin != origin_) use(origin);
    if (!average_) return;
    const auto firsts = find_array(rows, "frame")->data.as<const std::uint64_t>();
    const Array* const ends = find_array(rows, "last_frame");
    const auto lasts = ends != nullptr ? ends->data.as<const std::uint64_t>() : firsts;
    std::vector<std::uint8_t> wanted(firsts.size());
    for (std::size_t row = 0; row < firsts.size(); ++row) {
      if (firsts[row] < frames_.first || lasts[row] > frames_.last) continue;
      if (ends == nullptr && is_incomplete_row(rows, row)) continue;
      wanted[row] = 1;
      first = std::min(first, firsts[row]);
      last = std::max(last, lasts[row]);
    }
    series_ = rows.id.series;
    average_->add(rows, wanted);
  }

  /// It has no frames if none could be used.
  [[nodiscard]] Measurement mean() const {
    Measurement mean = average_ ? average_->mean() : Measurement();
    mean.detector = detector_;
    mean.series = series_;
    mean.origin = fmt::format("frames {} to {} of series {}", first, last, series_);
    return mean;
  }

  /// Of the rows that it has taken.
  std::uint64_t first = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t last = 0;

 private:
  void use(const std::shared_ptr<const live::RowOrigin>& origin) {
    origin_ = origin;
    Measurement now = Measurement::described_by(origin->output, origin->settings_json);
    if (!average_) {
      average_.emplace(described_ = std::move(now));
      return;
    }
    const std::string differences =
        now.has_bins_of(described_) ? scale_differences(described_.settings, now.settings) : "the bins";
    if (!differences.empty() || factor_between_scales(described_.settings, now.settings) != 1) {
      throw InputError("the settings of {} were changed after frame {} ({}); take frames from one side of that",
                       now.reduction, last, differences.empty() ? "the absolute scale" : differences);
    }
  }

  const live::FrameStretch frames_;
  const std::string detector_;
  std::shared_ptr<const live::RowOrigin> origin_;
  Measurement described_;
  std::optional<RowAverage> average_;
  std::uint64_t series_ = 0;
};

/// Throws `InputError` unless it has them all.
StretchMean mean_of_stretch(const live::ServedResults& source, const std::string& name,
                            const live::FrameStretch& frames) {
  StretchMean mean(frames, source.detector());
  const auto add = [&](const live::NewestRow& rows, const auto& origin) { mean.add(rows.patterns, origin); };
  if (source.read_all_rows(name, frames, add)) return mean;
  throw InputError("not all of frames {} to {} of {} are still kept or saved; take later ones, or raise history_size",
                   frames.first, frames.last, name);
}

struct StretchMeans {
  std::vector<Measurement> all;
  /// The reductions whose rows of the stretch could not be averaged.
  std::vector<std::string> left_out;
  std::optional<StretchMean> shown;
  std::string shown_detector;

  void add(const live::ServedResults& source, const live::FrameStretch& frames, const std::string& shown_name) {
    std::vector<Measurement> own;
    std::uint64_t most_frames = 0;
    for (const auto& origin : source.store().origins()) {
      const OutputDescription& output = origin->output;
      if (!describe_if_curve(output, origin->settings_json)) continue;
      const double bytes =
          static_cast<double>(row_bytes(output.layout)) * static_cast<double>(frames.last - frames.first);
      if (output.name != shown_name && output.row_per_frame && bytes > most_bytes_beside_pattern) {
        left_out.push_back(output.name);
        continue;
      }
      try {
        const StretchMean mean = mean_of_stretch(source, output.name, frames);
        most_frames = std::max(most_frames, own.emplace_back(mean.mean()).frames);
        if (output.name != shown_name) continue;
        shown.emplace(mean);
        shown_detector = source.detector();
      } catch (const InputError&) {
        if (output.name == shown_name) throw;
        if (output.row_per_frame) left_out.push_back(output.name);
      }
    }
    // A sum that reaches beyond the stretch, or a reduction that was added within it, has only some of the frames.
    std::ranges::copy_if(own, std::back_inserter(all), [&](const Measurement& one) {
      return one.frames > 0 && (one.frames == most_frames || one.reduction == shown_name);
    });
  }
};

/// The path, with its last dot, of the table whose background that result has.
std::string table_with_background(const Json& settings, const std::string& result, const std::string& detector) {
  const std::string of_detector = detector.empty() ? "" : fmt::format("detectors.{}.", detector);
  // A result's name is its table's, and may go on with a channel's and a detector's.
  std::string name;
  for (const std::string& prefix : {of_detector, std::string()}) {
    const Json* const tables = find_path(settings, prefix + "reductions");
    if (tables == nullptr || !tables->is_object()) continue;
    for (const auto& [own, table] : tables->items()) {
      if (own.size() > name.size() && (result == own || result.starts_with(own + "_"))) name = own;
    }
  }
  const std::string of_reduction = fmt::format("reductions.{}.", name);
  for (const std::string& prefix : {of_detector + of_reduction, of_reduction, of_detector}) {
    const Json* const background = find_path(settings, prefix + "background");
    if (background != nullptr && !background->is_null()) return prefix;
  }
  return "";
}

Json& place_in_patch(Json& patch, std::string path) {
  std::ranges::replace(path, '.', '/');
  return patch[Json::json_pointer("/" + path)];
}

}  // namespace

HttpResponse take_stretch_as_background(Controller& controller,
                                        std::span<const std::shared_ptr<const live::ServedResults>> sources,
                                        const HttpRequest& request) {
  Json body = parse_object(request.body, "the body");
  if (!body["name"].is_string() || !body["run"].is_string() || !body["first"].is_number_unsigned() ||
      !body["last"].is_number_unsigned() || body["first"] > body["last"]) {
    throw InputError("expected the name of a pattern, a run, and the numbers of its first and last frames");
  }
  const auto name = body["name"].get<std::string>();
  const live::FrameStretch frames{body["run"].get<std::string>(), body["first"].get<std::uint64_t>(),
                                  body["last"].get<std::uint64_t>()};
  StretchMeans means;
  for (const auto& source : sources) means.add(*source, frames, name);
  if (!means.shown) throw InputError("'{}' is no pattern on fixed bins from which a background is subtracted", name);
  const Measurement shown = means.shown->mean();
  if (shown.frames == 0) {
    throw InputError("{} has no usable row that lies wholly within frames {} to {}", name, frames.first, frames.last);
  }

  Json answer{{"series", shown.series}, {"first", means.shown->first}, {"last", means.shown->last},
              {"frames", shown.frames}, {"left_out", means.left_out},  {"scale", nullptr}};
  const auto make_patch = [&](const Controller::StoreFile& store) {
    const Json settings = controller.settings().shown();
    const std::string table = table_with_background(settings, name, means.shown_detector);
    controller.settings().refuse_if_held(table + "background");
    Json patch;
    place_in_patch(patch, table + "background") =
        store(fmt::format("series_{}_frames_{}_to_{}.json", shown.series, means.shown->first, means.shown->last),
              measurements_as_text(means.all));
    // These were said of the file before.
    for (const char* key : {"background_unit", "trust_background"}) {
      const Json* const stated = find_path(settings, table + key);
      if (stated != nullptr && !stated->is_null() && *stated != false) place_in_patch(patch, table + key) = nullptr;
    }
    const Json* const scale = find_path(settings, table + "background_scale");
    if (scale != nullptr && *scale != 1 && *scale != "1") answer["scale"] = *scale;
    return patch;
  };
  controller.patch_with_files(make_patch, false);
  return {.body = json_text(answer)};
}

}  // namespace ringstream::control
