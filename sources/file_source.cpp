#include "sources/file_source.hpp"

#include <algorithm>

#include "sources/files/file_numbers.hpp"
#include "sources/files/frameless_files.hpp"
#include "sources/files/listed_frames.hpp"
#include "sources/files/monitor_formulas.hpp"
#include "sources/files/series_source.hpp"
#include "storage/frames/frame_file.hpp"
#include "storage/images/file_names.hpp"
#include "storage/images/image_series.hpp"

namespace ringstream {
namespace {

using images::SurveyedFrame;

std::unique_ptr<FileSource> source_of_frames(std::unique_ptr<const FrameSeries> frames,
                                             const FileSourceOptions& options) {
  const FileSourceOptions for_these = files::with_monitor_formulas(*frames, options);
  return make_series_source(std::move(frames), for_these);
}

FileInput input_of_hdf5(const std::string& location, FileSourceOptions options) {
  options.not_frames.clear();
  return [location, options = std::move(options)] {
    return source_of_frames(std::make_unique<FrameFile>(location), options);
  };
}

FileInput input_of_images(std::string location, std::vector<SurveyedFrame> frames,
                          const std::optional<SurveyedFrame>& like, FileSourceOptions options) {
  options.read_threads = options.image_threads;
  options.not_frames.clear();
  return [location = std::move(location), frames = std::move(frames), like, options = std::move(options)] {
    return source_of_frames(std::make_unique<ImageSeries>(location, frames, options.checksums, like ? &*like : nullptr),
                            options);
  };
}

bool has_shape(const SurveyedFrame& frame, Shape shape) { return !frame.missing && frame.format.shape == shape; }

bool has_frame_of_shape(std::span<const SurveyedFrame> frames, Shape shape) {
  return std::ranges::any_of(frames, [&](const SurveyedFrame& frame) { return has_shape(frame, shape); });
}

std::optional<SurveyedFrame> first_frame_of_shape(const files::ListedFrames& listed, Shape shape) {
  for (const files::ListedFile& file : listed) {
    for (const SurveyedFrame& frame : file.frames) {
      if (has_shape(frame, shape)) return frame;
    }
  }
  return std::nullopt;
}

/// The first frame of the expected shape, or else of the shape that most have, in stacks or not.
std::optional<SurveyedFrame> usual_frame_of(const files::ListedFrames& listed, std::optional<Shape> expected) {
  if (auto frame = expected ? first_frame_of_shape(listed, *expected) : std::nullopt) return frame;
  images::ShapeVote vote;
  for (const files::ListedFile& file : listed) vote.add(file.frames);
  return first_frame_of_shape(listed, vote.winner());
}

/// Nothing if no frames are found in it.
std::optional<Shape> shape_in_hdf5(const files::ListedFile& file) {
  try {
    return file.is_hdf5 ? FrameFile(file.frames.front().path).header()->shape : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// A run stops if its first input does not fit the settings, so the first HDF5 file that does goes ahead of strays.
void lead_with_fitting_hdf5(files::ListedFrames& listed, Shape shape) {
  const auto fitting = std::ranges::find_if(listed, [&](const auto& file) { return shape_in_hdf5(file) == shape; });
  if (fitting != listed.end()) std::ranges::rotate(listed, fitting);
}

/// Among frame files, an HDF5 file without frames of their shape is as foreign as any other file.
void mark_stray_hdf5(files::ListedFrames& listed, Shape shape, std::optional<Shape> expected) {
  for (files::ListedFile& file : listed) {
    if (!file.is_hdf5) continue;
    const std::optional<Shape> own = shape_in_hdf5(file);
    file.is_hdf5 = own && (own == shape || own == expected);
    SurveyedFrame& frame = file.frames.front();
    frame.missing.emplace(MissingFrame::Reason::foreign,
                          fmt::format("{}: an HDF5 file without frames of {}", frame.path, to_string(shape)));
  }
}

void refuse_lone_foreign_file(std::span<const SurveyedFrame> singles, bool has_good_frames) {
  const SurveyedFrame& first = singles.front();
  if (!has_good_frames && first.path == singles.back().path &&
      std::string_view(first.missing->what()).ends_with(unknown_image_format)) {
    const char* advice = first.path.ends_with(".poni")  ? "; a calibration goes after --poni"
                         : first.path.ends_with(".rsr") ? "; `ringstream simulate` plays a recording to a service"
                                                        : "";
    throw InputError("{}: not an HDF5 file, nor CBF, TIFF or EDF{}", first.path, advice);
  }
}

std::string location_of_singles(std::span<const SurveyedFrame> singles, const std::string& folder_or_pattern) {
  if (!folder_or_pattern.empty()) return folder_or_pattern;
  const std::string& first = singles.front().path;
  return first == singles.back().path ? first : first + " to " + singles.back().path;
}

/// A file whose second frame is already cut short is not yet a stack.
bool is_listed_stack(const files::ListedFile& file) {
  return file.frames.size() > 2 || (file.frames.size() == 2 && !file.frames.back().missing);
}

/// `add` is given each input with its first file, or with none if it is to come last.
void add_inputs_of(files::ListedFrames listed, const std::string& folder_or_pattern, const FileSourceOptions& options,
                   const std::function<void(const std::string& path, FileInput)>& add) {
  const std::optional<SurveyedFrame> like = usual_frame_of(listed, options.shape);
  const bool fits_settings = like && like->format.shape == options.shape;
  // Stacks that are named singly may be of several detectors, unless the settings are for one.
  const bool has_one_shape = fits_settings || (like && !folder_or_pattern.empty());
  if (has_one_shape) mark_stray_hdf5(listed, like->format.shape, options.shape);
  if (options.shape && !fits_settings) lead_with_fitting_hdf5(listed, *options.shape);

  // Bad files need the header of a good one, and only HDF5 files may be left to give it.
  FileInput frameless =
      like || folder_or_pattern.empty() ? FileInput() : files::take_frameless_files(listed, folder_or_pattern);

  std::vector<SurveyedFrame> singles;
  std::vector<std::pair<std::string, FileInput>> inputs;
  std::vector<FileInput> stray_stacks;
  std::size_t place_of_singles = 0;
  for (files::ListedFile& file : listed) {
    const std::string path = file.frames.front().path;
    if (file.is_hdf5) {
      inputs.emplace_back(path, input_of_hdf5(path, options));
    } else if (!is_listed_stack(file)) {
      if (singles.empty()) place_of_singles = inputs.size();
      std::ranges::move(file.frames, std::back_inserter(singles));
    } else if (!has_one_shape) {
      inputs.emplace_back(path, input_of_images(path, std::move(file.frames), {}, options));
    } else if (has_frame_of_shape(file.frames, like->format.shape)) {
      inputs.emplace_back(path, input_of_images(path, std::move(file.frames), like, options));
    } else {
      stray_stacks.push_back(input_of_images(path, std::move(file.frames), like, {}));
    }
  }
  if (!singles.empty()) {
    const std::string first = singles.front().path;
    refuse_lone_foreign_file(singles, like.has_value());
    std::string location = location_of_singles(singles, folder_or_pattern);
    if (like && !has_frame_of_shape(singles, like->format.shape)) {
      // Bad files among stacks have neither the values nor the frames that are asked for, and no mask can be tried on
      // them.
      inputs.emplace_back("", input_of_images(std::move(location), std::move(singles), like, {}));
    } else {
      if (options.counts_absent_files || options.first_file_number)
        files::add_absent_files(singles, options.first_file_number);
      inputs.emplace(inputs.begin() + static_cast<std::ptrdiff_t>(place_of_singles), first,
                     input_of_images(std::move(location), std::move(singles), like, options));
    }
  }
  for (auto& [path, input] : inputs) add(path, std::move(input));
  for (FileInput& input : stray_stacks) add("", std::move(input));
  if (frameless) add("", std::move(frameless));
}

}  // namespace

std::vector<FileInput> find_file_inputs(std::span<const std::string> locations, const FileSourceOptions& options,
                                        const std::stop_token& stop) {
  const images::SurveyOptions survey{.threads = options.image_threads, .stop = stop};
  std::multimap<std::size_t, FileInput> placed;
  std::vector<std::string> named;
  std::map<std::string, std::size_t> places;
  for (std::size_t place = 0; place < locations.size(); ++place) {
    const std::string& location = locations[place];
    if (is_folder_or_pattern(location)) {
      add_inputs_of(files::frames_in(location, options.not_frames, survey), location, options,
                    [&](const std::string& /*path*/, FileInput input) { placed.emplace(place, std::move(input)); });
    } else if (files::is_meant_as_hdf5(location)) {
      placed.emplace(place, input_of_hdf5(location, options));
    } else {
      named.push_back(location);
      places.try_emplace(location, place);
    }
  }
  add_inputs_of(files::frames_of_named(std::move(named), survey), "", options,
                [&](const std::string& path, FileInput input) {
                  placed.emplace(path.empty() ? locations.size() : places.at(path), std::move(input));
                });

  std::vector<FileInput> inputs;
  inputs.reserve(placed.size());
  for (auto& [place, input] : placed) inputs.push_back(std::move(input));
  return inputs;
}

}  // namespace ringstream
