#include "bench/workload.hpp"

#include <unistd.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <fstream>

#include "core/descriptor.hpp"
#include "core/errors.hpp"
#include "pipeline/settings/reduction_settings.hpp"
#include "reduce/engine/valid_values.hpp"
#include "storage/frames/frame_file.hpp"

namespace ringstream::bench {
namespace {

constexpr std::size_t distinct_frames = 16;

/// Real frames under the simulator's geometry, so that the matrices are alike.
SyntheticFrames frames_of_file(const std::string& location) {
  const FrameFile file(location);
  SyntheticFrames frames{.header = *file.header()};
  for (std::uint64_t number = 0; number < std::min<std::uint64_t>(file.size(), distinct_frames); ++number) {
    const StoredFrame stored = file.locate(number);
    Buffer chunk = Buffer::allocate(stored.size);
    const FrameFormat format = stored.read(chunk.bytes());
    if (number > 0 && format != frames.format) break;
    frames.format = format;
    frames.chunks.push_back(std::move(chunk));
  }
  if (frames.chunks.empty()) throw InputError("{} has no frames", location);
  const Shape shape = frames.format.shape;
  constexpr double pixel = 75e-6;
  frames.geometry = {.detector = {.shape = shape, .pixel_height = pixel, .pixel_width = pixel},
                     .distance = 0.14,
                     .poni1 = 0.49 * pixel * static_cast<double>(shape.rows),
                     .poni2 = 0.51 * pixel * static_cast<double>(shape.columns),
                     .wavelength = 0.2843e-10};
  for (const char* model :
       {"Eiger1M", "Eiger4M", "Eiger9M", "Eiger16M", "Eiger2_1M", "Eiger2_4M", "Eiger2_9M", "Eiger2_16M"}) {
    if (const Detector detector = find_detector(model); detector.shape == shape) frames.geometry.detector = detector;
  }
  frames.header.channels = {{.name = "threshold_1"}};
  frames.header.wavelength = frames.geometry.wavelength;
  frames.header.distance = frames.geometry.distance;
  return frames;
}

SyntheticFrames load_frames(const std::string& workload, const Options& options) {
  if (workload.find_first_of("./") != std::string::npos) return frames_of_file(workload);
  return make_synthetic_frames(
      {.model = options.model, .workload = parse_workload(workload), .type = options.type, .count = distinct_frames});
}

std::filesystem::path write_temporary_poni(const Geometry& geometry) {
  std::string path = std::filesystem::temp_directory_path() / "ringstream-bench-XXXXXX";
  const Descriptor file(mkstemp(path.data()));
  if (!file.valid()) throw IoError("cannot create {}: {}", path, system_error_text(errno));
  std::ofstream(path) << format_poni(geometry);
  return path;
}

Buffer decoded_pixels(const SyntheticFrames& frames, std::size_t chunk) {
  Buffer pixels = Buffer::allocate(frames.format.frame_bytes());
  if (const ChunkFault fault = decode_chunk(frames.format, frames.chunks[chunk].bytes(), pixels.bytes());
      fault != ChunkFault::none) {
    throw InputError("frame {} cannot be decoded: {}", chunk, describe(fault));
  }
  return pixels;
}

/// NaN where flagged.
std::vector<double> plain_counts(const SyntheticFrames& frames, std::size_t chunk) {
  const Buffer pixels = decoded_pixels(frames, chunk);
  const ValidValues valid = valid_values({.format = frames.format, .saturation = frames.header.saturation});
  std::vector<double> counts;
  counts.reserve(frames.format.shape.pixels());
  visit_type(frames.format.type, [&]<typename T>(T /*zero*/) {
    for (const T value : pixels.as<T>()) {
      const auto count = static_cast<double>(value);
      counts.push_back(valid.contains(count) ? count : NAN);
    }
  });
  return counts;
}

}  // namespace

BenchWorkload::BenchWorkload(const std::string& workload, const Options& options)
    : options_(options),
      source_(workload),
      name_(std::filesystem::path(workload).stem()),
      frames_(load_frames(workload, options)),
      poni_(write_temporary_poni(frames_.geometry)),
      patterns_(frames_.chunks.size()) {
  pattern_plan_ = plan(Task::pattern);
  ThreadPool().for_each(patterns_.size(), [&](std::size_t chunk) {
    patterns_[chunk] = plain_intensity(*pattern_plan_, pattern_plan_->integrations.front(), frames_, chunk);
  });
}

BenchWorkload::BenchWorkload(const BenchWorkload& original, Codec codec, std::size_t block_bytes)
    : options_(original.options_),
      source_(original.source_),
      name_(original.name_),
      frames_(original.frames_),
      poni_(write_temporary_poni(frames_.geometry)),
      pattern_plan_(original.pattern_plan_),
      patterns_(original.patterns_) {
  frames_.format.codec = codec;
  ThreadPool().for_each(frames_.chunks.size(), [&](std::size_t chunk) {
    const Buffer pixels = decoded_pixels(original.frames_, chunk);
    frames_.chunks[chunk] = Buffer::copy_of<std::byte>(encode_chunk(frames_.format, pixels.bytes(), block_bytes));
  });
}

BenchWorkload::~BenchWorkload() {
  std::error_code ignored;
  std::filesystem::remove(poni_, ignored);
}

double BenchWorkload::mean_chunk_bytes() const {
  std::size_t total = 0;
  for (const Buffer& chunk : frames_.chunks) total += chunk.size();
  return static_cast<double>(total) / static_cast<double>(frames_.chunks.size());
}

nlohmann::json BenchWorkload::settings(Task task) const {
  nlohmann::json all{{"poni", poni_.string()}, {"bins", options_.bins}, {"polarization", 0.99}};
  if (task == Task::pattern_cake_errors) all.update({{"cake", options_.cake}, {"errors", "poisson"}});
  if (task == Task::sigma_clip) all.update({{"filter", "sigma_clip"}, {"errors", "azimuthal"}});
  if (task == Task::median) all["filter"] = "median";
  return all;
}

std::shared_ptr<const Plan> BenchWorkload::plan(Task task) const {
  if (task == Task::pattern && pattern_plan_) return pattern_plan_;
  ThreadPool pool;
  const auto request = read_reduction_request(SettingsTable::from_json(settings(task), reduction_keys()));
  return compile_recipe(request, frames_.header, frames_.format.shape, pool)->plans().front().plan;
}

void BenchWorkload::check_pattern(std::size_t chunk, std::span<const float> intensity) const {
  check_intensity(intensity, patterns_.at(chunk));
}

std::vector<float> plain_intensity(const Plan& plan, const Integration& integration, const SyntheticFrames& frames,
                                   std::size_t chunk) {
  const std::vector<double> counts = plain_counts(frames, chunk);
  const SparseMatrix& matrix = *integration.matrix;
  std::vector<double> signal(matrix.bins);
  std::vector<double> normalization(matrix.bins);
  for (std::size_t pixel = 0; pixel < counts.size(); ++pixel) {
    if (plan.mask.values[pixel] != 0 || !std::isfinite(counts[pixel])) continue;
    const double factor = integration.normalization ? integration.normalization->values[pixel] : 1;
    for (std::uint32_t entry = matrix.first[pixel]; entry < matrix.first[pixel + 1]; ++entry) {
      signal[matrix.bin[entry]] += matrix.weight[entry] * counts[pixel];
      normalization[matrix.bin[entry]] += matrix.weight[entry] * factor;
    }
  }
  std::vector<float> intensity(matrix.bins);
  for (std::size_t bin = 0; bin < matrix.bins; ++bin)
    intensity[bin] = static_cast<float>(signal[bin] / normalization[bin]);
  return intensity;
}

void check_intensity(std::span<const float> got, std::span<const float> expected) {
  if (got.size() != expected.size())
    throw Error("a timed result has {} bins; expected {}", got.size(), expected.size());
  for (std::size_t bin = 0; bin < got.size(); ++bin) {
    const bool agrees = std::isnan(expected[bin])
                            ? std::isnan(got[bin])
                            : std::fabs(got[bin] - expected[bin]) <= 1e-6F * std::fabs(expected[bin]);
    if (!agrees) throw Error("a timed result is wrong: bin {} is {}; expected {}", bin, got[bin], expected[bin]);
  }
}

}  // namespace ringstream::bench
