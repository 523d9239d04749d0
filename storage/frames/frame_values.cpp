#include "storage/frames/frame_values.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <mutex>

#include "core/dates.hpp"
#include "core/log.hpp"
#include "storage/frames/units.hpp"
#include "storage/hdf5/assemble.hpp"
#include "storage/hdf5/read.hpp"
#include "storage/hdf5/types.hpp"

namespace ringstream::frames {
namespace {

constexpr double no_value = std::numeric_limits<double>::quiet_NaN();

/// Reads a dataset a stretch at a time, so that memory does not grow with it.
class ValueColumn {
 public:
  ValueColumn(std::shared_ptr<hdf5::SourceTracer> tracer, const std::string& file, const std::string& path)
      : tracer_(std::move(tracer)), node_(tracer_->open(file, path)) {}

  [[nodiscard]] const hdf5::Dataset& dataset() const { return hdf5::SourceTracer::dataset_of(*node_); }

  double at(std::uint64_t frame) {
    const std::scoped_lock lock(mutex_);
    if (frame >= dataset().size()) return no_value;
    if (frame < first_ || frame - first_ >= stretch_.size()) {
      first_ = frame;
      stretch_.assign(std::min<std::uint64_t>(4096, dataset().size() - frame), no_value);
      load(first_, stretch_);
    }
    return stretch_[frame - first_];
  }

 private:
  /// Halves what cannot be read whole, to save the values around a gap.
  void load(std::uint64_t first, std::span<double> values) const {
    try {
      hdf5::assemble(tracer_->trace(*node_, {first, values.size()}), hdf5::Unwritten::is_missing,
                     hdf5::convert_to_double, DataType::float64, std::as_writable_bytes(values));
    } catch (const hdf5::MissingData&) {
      std::fill(values.begin(), values.end(), no_value);
      if (values.size() == 1) return;
      load(first, values.first(values.size() / 2));
      load(first + values.size() / 2, values.subspan(values.size() / 2));
    }
  }

  std::shared_ptr<hdf5::SourceTracer> tracer_;
  std::shared_ptr<hdf5::SourceTracer::Node> node_;
  std::mutex mutex_;
  std::uint64_t first_ = 0;
  std::vector<double> stretch_;
};

std::string require_value_path(const FileContext& context, const std::string& name) {
  if (std::string path = find_value_path(context, name); !path.empty()) return path;
  throw InputError(
      "{}: no dataset '{}' beside the frames or in the measurement, instrument or sample of {}; name it with --value "
      "NAME=DATASET. `ringstream info` lists the values that the file has",
      hdf5::file_name_of(context.file), name, context.layout.entry());
}

/// When the series began, by the detector's own word if there is one.
std::optional<double> stated_start(const FileContext& context) {
  const std::string entry = context.layout.entry();
  for (const std::string& path : {context.detector + "/detectorSpecific/data_collection_date", entry + "/start_time"}) {
    if (const auto date = seconds_of_date(hdf5::read_text(context.file, path).value_or(""))) return date;
  }
  return std::nullopt;
}

/// The column by frame, if it has a value for each frame or, where thresholds alternate, for each image.
FrameValues by_frame(const Layout& layout, const std::shared_ptr<ValueColumn>& column) {
  const std::uint64_t size = column->dataset().size();
  if (size == layout.size()) return [column](std::uint64_t frame) { return column->at(frame); };
  const auto is_there = [](const std::optional<std::uint64_t>& image) { return image.has_value(); };
  if (layout.images.empty() || size != static_cast<std::uint64_t>(std::ranges::count_if(layout.images, is_there))) {
    return {};
  }
  return [column, images = layout.images, channels = layout.channels.size(), is_there](std::uint64_t frame) {
    if (frame >= images.size() / channels) return no_value;
    const auto own = std::span(images).subspan(frame * channels, channels);
    return column->at(**std::ranges::find_if(own, is_there));
  };
}

/// The first of these that has a time for each frame, in seconds.
FrameValues first_time_column(const FileContext& context, std::initializer_list<std::string> paths) {
  for (const std::string& path : paths) {
    if (!hdf5::has_link(context.file, path)) continue;
    try {
      auto column = std::make_shared<ValueColumn>(context.tracer, hdf5::file_name_of(context.file), path);
      const auto unit = unit_size(Quantity::time, hdf5::text_attribute(column->dataset().id(), "units").value_or("s"));
      const FrameValues times = by_frame(context.layout, column);
      if (!unit || column->dataset().shape().empty() || !times) continue;
      return [times, size = *unit](std::uint64_t frame) { return times(frame) * size; };
    } catch (const InputError& error) {
      // NeXus also has a `start_time` that is a date.
      log::debug("no times from {}", error.what());
    }
  }
  return {};
}

FrameValues one_for_each_frame(const std::shared_ptr<ValueColumn>& column, std::uint64_t frames,
                               std::vector<std::string>& warnings, FrameFile::Fit fit) {
  const hdf5::Dataset& dataset = column->dataset();
  // Many writers store a scalar as an array of one. A counter that stopped after one point can still grow.
  if (dataset.size() == 1 && !hdf5::can_grow(dataset.id()))
    return [only = column->at(0)](std::uint64_t) { return only; };
  if (dataset.size() == frames) return [column](std::uint64_t frame) { return column->at(frame); };
  const std::string misfit =
      fmt::format("{} is {}, for {} frames", dataset.name(), hdf5::shape_text(dataset.shape()), frames);
  if (dataset.size() != dataset.shape().front()) throw InputError("{}; expected one number for each", misfit);
  // A scan that is stopped can leave its counters a point ahead of the detector.
  if (fit == FrameFile::Fit::close && dataset.size() > frames + 1) {
    throw InputError("{}, so it may run on another clock. If value i does go with frame i, say so with --frames :{}",
                     misfit, frames);
  }
  warnings.push_back(misfit + ": value i is taken for frame i");
  return [column](std::uint64_t frame) { return column->at(frame); };
}

}  // namespace

std::string find_value_path(const FileContext& context, const std::string& name) {
  if (name.starts_with('/')) return name;
  const std::string entry = context.layout.entry();
  const std::array groups{context.layout.group,
                          entry + "/measurement",
                          entry + "/instrument",
                          entry + "/instrument/positioners",
                          entry + "/sample",
                          entry,
                          entry + "/instrument/NDAttributes",
                          std::string("/")};
  for (const std::string& group : groups) {
    for (const char* ending : {"", "/data", "/value"}) {
      std::string path = hdf5::join_path(group, name) + ending;
      if (hdf5::is_dataset(hdf5::try_open(context.file, path))) return path;
    }
  }
  return {};
}

std::vector<double> read_all_values(const std::shared_ptr<hdf5::SourceTracer>& tracer, const std::string& file,
                                    const std::string& path) {
  constexpr std::uint64_t most_values = std::uint64_t{1} << 24U;
  try {
    ValueColumn column(tracer, file, path);
    std::vector<double> values(column.dataset().size() > most_values ? 0 : column.dataset().size());
    for (std::size_t index = 0; index < values.size(); ++index) values[index] = column.at(index);
    return values;
  } catch (const InputError& error) {
    log::debug("no values from {}", error.what());
    return {};
  }
}

FrameValues find_values(const FileContext& context, const std::string& where, std::vector<std::string>& warnings,
                        FrameFile::Fit fit) {
  const hdf5::Location other(where);
  const auto column = other.path.empty()
                          ? std::make_shared<ValueColumn>(context.tracer, hdf5::file_name_of(context.file),
                                                          require_value_path(context, where))
                          : std::make_shared<ValueColumn>(context.tracer, other.file, other.path);
  if (column->dataset().size() > 1) {
    if (FrameValues fitting = by_frame(context.layout, column)) return fitting;
  }
  return one_for_each_frame(column, context.layout.size(), warnings, fit);
}

FrameValues find_values_in(const std::shared_ptr<hdf5::SourceTracer>& tracer, const hdf5::Location& place,
                           std::uint64_t frames, std::vector<std::string>& warnings, FrameFile::Fit fit) {
  return one_for_each_frame(std::make_shared<ValueColumn>(tracer, place.file, place.path), frames, warnings, fit);
}

FrameValues find_image_keys(const FileContext& context) {
  for (const std::string& group : {context.detector, context.layout.group}) {
    const std::string path = group + "/image_key";
    if (!hdf5::has_link(context.file, path)) continue;
    std::vector<double> keys = read_all_values(context.tracer, hdf5::file_name_of(context.file), path);
    if (!context.layout.has_one_for_each_frame(keys.size())) continue;
    if (std::ranges::none_of(keys, [](double key) { return key > 0; })) break;
    return [keys = std::move(keys)](std::uint64_t frame) { return frame < keys.size() ? keys[frame] : no_value; };
  }
  return {};
}

std::function<FrameTiming(std::uint64_t)> find_timing(const FileContext& context, SeriesHeader& header) {
  const std::string& detector = context.detector;
  const std::string& group = context.layout.group;
  const std::string entry = context.layout.entry();
  FrameValues start = first_time_column(context, {group + "/start_time", detector + "/start_time",
                                                  detector + "/time_of_frame", entry + "/measurement/elapsed_time"});
  FrameValues dates = first_time_column(context, {entry + "/measurement/epoch"});
  if (const FrameValues epics = first_time_column(context, {entry + "/instrument/NDAttributes/NDArrayTimeStamp"});
      epics && !start) {
    constexpr double epics_epoch = 631'152'000;
    start = epics;
    if (epics(0) >= earliest_date) dates = [epics](std::uint64_t frame) { return epics(frame) + epics_epoch; };
  } else if (start && !dates && start(0) >= earliest_date) {
    dates = start;
  }
  if (dates && !std::isgreaterequal(dates(0), earliest_date)) dates = {};
  if (!start) start = dates;
  FrameValues exposure = first_time_column(context, {group + "/real_time", detector + "/count_time"});
  if (!start) {
    // Between triggers any time may pass.
    const bool one_trigger = hdf5::read_number(context.file, detector + "/detectorSpecific/ntrigger").value_or(1) <= 1;
    const double step = one_trigger && header.frame_time > 0 ? *header.frame_time : no_value;
    start = [step](std::uint64_t frame) { return static_cast<double>(frame) * step; };
  }
  if (!exposure) exposure = [fixed = header.exposure.value_or(no_value)](std::uint64_t) { return fixed; };
  header.start_time = stated_start(context);
  if (!header.start_time && dates) header.start_time = dates(0);
  if (!dates) {
    dates = [start, first = start(0), date = header.start_time.value_or(no_value)](std::uint64_t frame) {
      return date + (start(frame) - first);
    };
  }
  return [=](std::uint64_t frame) { return FrameTiming{start(frame), exposure(frame), dates(frame)}; };
}

}  // namespace ringstream::frames
