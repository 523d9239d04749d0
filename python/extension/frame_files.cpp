#include <algorithm>

#include "core/errors.hpp"
#include "core/thread_pool.hpp"
#include "protocol/text.hpp"
#include "python/extension/bindings.hpp"
#include "reduce/recipe/header_checks.hpp"
#include "sources/files/file_setup.hpp"
#include "sources/files/listed_frames.hpp"
#include "storage/images/file_names.hpp"
#include "storage/images/image_series.hpp"
#include "storage/images/stored_image.hpp"

namespace ringstream::python {
namespace {

using FrameNumbers = std::vector<std::uint64_t>;

/// Folders and patterns in their order, and then the files that are named singly.
std::vector<images::SurveyedFrame> frames_of_locations(const std::vector<std::string>& locations, std::size_t threads) {
  // All damage that a header shows must be known before the frames are numbered.
  const images::SurveyOptions survey{.threads = threads, .glance = false};
  std::vector<images::SurveyedFrame> frames;
  const auto add = [&](files::ListedFrames listed) {
    for (files::ListedFile& file : listed) {
      if (images::SurveyedFrame& first = file.frames.front(); file.is_hdf5) {
        first.missing.emplace(MissingFrame::Reason::foreign,
                              first.path + " is HDF5; give a Reducer its h5py dataset and chunks, or call reduce");
      }
      std::ranges::move(file.frames, std::back_inserter(frames));
    }
  };
  std::vector<std::string> named;
  for (const std::string& location : locations) {
    is_folder_or_pattern(location) ? add(files::frames_in(location, {}, survey)) : named.push_back(location);
  }
  add(files::frames_of_named(std::move(named), survey));
  if (frames.empty()) throw InputError("no file is named");
  return frames;
}

/// What comes of a frame whose pixels are all flagged.
BatchResult result_of_no_pixels(Engine& engine, Worker& worker, const SharedPlan& plan, const SeriesHeader& header) {
  const FrameFormat format{*header.shape, *header.pixel_type, Codec::raw};
  const Buffer pixels = engine.allocate_input(format.frame_bytes()).slice(0, format.frame_bytes());
  std::ranges::fill(pixels.bytes(), std::byte{});
  images::flag_values(format.type, pixels.bytes(), {});
  return worker.reduce(plan.plan, {.format = format, .chunks = {pixels.bytes()}}, Memory::host);
}

/// A file's name, or a cause that quotes a file, need not be UTF-8.
nb::bytes as_python_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

class FrameFiles {
 public:
  FrameFiles(const std::vector<std::string>& locations, std::size_t threads, bool checksums)
      : series_(locations.empty() ? "" : locations.front(), frames_of_locations(locations, threads), checksums),
        threads_(threads) {}

  [[nodiscard]] const SeriesHeader& header() const { return *series_.header(); }

  /// For each frame its file, and why it is missing or else None.
  [[nodiscard]] nb::list frames() const {
    nb::list all;
    for (const images::SurveyedFrame& frame : series_.frames()) {
      all.append(nb::make_tuple(as_python_bytes(frame.path),
                                frame.missing ? nb::object(as_python_bytes(frame.missing->what())) : nb::none()));
    }
    return all;
  }

  [[nodiscard]] std::vector<std::pair<double, double>> timing(const FrameNumbers& frames) const {
    std::vector<std::pair<double, double>> all;
    all.reserve(frames.size());
    for (const std::uint64_t frame : frames)
      all.emplace_back(series_.timing(frame).start, series_.timing(frame).exposure);
    return all;
  }

  [[nodiscard]] std::map<std::string, std::vector<double>> values(const FrameNumbers& frames) const {
    std::map<std::string, std::vector<double>> all;
    for (const auto& [name, read] : series_.own_values())
      std::ranges::transform(frames, std::back_inserter(all[name]), read);
    return all;
  }

  [[nodiscard]] std::vector<Array> samples(const FrameNumbers& frames) const {
    std::vector<Array> all(frames.size());
    ThreadPool pool(pool_size(frames));
    try {
      pool.for_each(frames.size(), [&](std::size_t index) {
        const images::Samples image = series_.samples(frames[index]);
        all[index] = {.type = image.type, .shape = {image.shape.rows, image.shape.columns}, .data = image.data};
      });
    } catch (const MissingFrame& missing) {
      throw InputError("{}", missing.what());
    }
    return all;
  }

  /// Why `ringstream reduce` would not take these frames with this plan. Trying the mask costs a frame's decoding.
  [[nodiscard]] std::optional<std::string> doubt(const SharedPlan& plan, std::uint64_t first, std::uint64_t end,
                                                 bool try_mask) const {
    const FrameRange range{first, end};
    try {
      files::require_fitting_calibration(series_, range, *plan.request);
      if (try_mask) files::require_upright_mask(series_, range, *plan.request);
    } catch (const InputError& error) {
      return valid_utf8(error.what());
    }
    if (!plan.request->geometry || files::stretches_of(series_, range, *plan.request).size() < 2) return std::nullopt;
    return "the wavelength changes from frame to frame, but a Reducer has only one; ringstream.reduce follows it";
  }

  /// A few frames at a time, so that memory holds all results but not all frames. A damaged frame counts as one
  /// without valid pixels, and the second result has its row and the cause.
  [[nodiscard]] std::pair<BatchResult, std::map<std::size_t, std::string>> reduce(
      Engine& engine, Worker& worker, const SharedPlan& plan, std::optional<std::uint32_t> saturation,
      const FrameNumbers& frames) const {
    constexpr std::size_t bytes_at_once = std::size_t{256} << 20U;
    const std::size_t at_once = std::clamp<std::size_t>(bytes_at_once / 4 / header().shape->pixels(), 1, 256);
    Batch batch{.saturation = saturation ? saturation : header().saturation,
                .meaning = pixel_meaning(*plan.request, header())};
    apply_count_limits(*plan.request, batch);
    ThreadPool pool(pool_size(frames));
    BatchResult all;
    std::vector<std::string> causes(frames.size());
    for (std::size_t first = 0; first < frames.size(); first += at_once) {
      std::vector<std::pair<FrameFormat, Buffer>> chunks(std::min(at_once, frames.size() - first));
      pool.for_each(chunks.size(), [&](std::size_t index) {
        chunks[index] = chunk_of(frames[first + index], engine, causes[first + index]);
      });
      for (std::size_t index = 0; index < chunks.size(); ++index) {
        batch.format = chunks[index].first;
        batch.chunks.emplace_back(chunks[index].second.bytes());
        if (index + 1 < chunks.size() && chunks[index + 1].first == batch.format) continue;
        put_result(all, first + index + 1 - batch.chunks.size(), frames.size(),
                   worker.reduce(plan.plan, batch, Memory::host));
        batch.chunks.clear();
      }
    }

    std::map<std::size_t, std::string> damaged;
    std::optional<BatchResult> blank;
    for (std::size_t row = 0; row < frames.size(); ++row) {
      const ChunkFault fault = all.faults[row];
      if (fault == ChunkFault::none || fault == ChunkFault::negative_counts) continue;
      const std::string& path = series_.frames()[frames[row]].path;
      damaged[row] = valid_utf8(causes[row].empty() ? fmt::format("{}: {}", path, describe(fault)) : causes[row]);
      if (!blank) blank = result_of_no_pixels(engine, worker, plan, header());
      put_result(all, row, frames.size(), *blank);
      for (auto& spots : all.spots) spots[row] = nullptr;
    }
    return {std::move(all), std::move(damaged)};
  }

 private:
  /// If it cannot be read, gives the `cause` and an empty chunk, in which an engine finds a fault.
  std::pair<FrameFormat, Buffer> chunk_of(std::uint64_t frame, Engine& engine, std::string& cause) const {
    try {
      const StoredFrame stored = series_.locate(frame);
      const Buffer chunk = engine.allocate_input(stored.size).slice(0, stored.size);
      return {stored.read(chunk.bytes()), chunk};
    } catch (const MissingFrame& missing) {
      cause = missing.what();
      return {series_.frames()[frame].format, {}};
    }
  }

  [[nodiscard]] std::size_t pool_size(const FrameNumbers& frames) const {
    return std::clamp<std::size_t>(frames.size(), 1, threads_ == 0 ? available_cores() : threads_);
  }

  ImageSeries series_;
  std::size_t threads_;
};

}  // namespace

void bind_frame_files(nb::module_& module) {
  nb::class_<FrameFiles>(module, "FrameFiles")
      .def(nb::init<const std::vector<std::string>&, std::size_t, bool>(), WithoutGil())
      .def_prop_ro("header", &FrameFiles::header)
      .def_prop_ro(
          "shape",
          [](const FrameFiles& self) { return ShapePair{self.header().shape->rows, self.header().shape->columns}; })
      .def_prop_ro("pixel_type", [](const FrameFiles& self) { return name_of(*self.header().pixel_type); })
      .def_prop_ro("frames", &FrameFiles::frames)
      .def("timing", &FrameFiles::timing)
      .def("values", &FrameFiles::values, WithoutGil())
      .def("samples", &FrameFiles::samples, WithoutGil())
      .def("doubt", &FrameFiles::doubt, WithoutGil())
      .def("reduce", &FrameFiles::reduce, WithoutGil());
}

}  // namespace ringstream::python
