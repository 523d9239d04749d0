#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/shape.hpp"
#include "storage/hdf5/input_file.hpp"
#include "storage/hdf5/missing_data.hpp"
#include "storage/hdf5/source_tracer.hpp"

namespace ringstream::frames {

/// Consecutive frames that one dataset holds, or should have held.
struct Segment {
  std::uint64_t first = 0;
  std::uint64_t count = 0;
  std::string path;
  std::optional<hdf5::MissingData> missing;
};

/// Where a file keeps its frames.
struct Layout {
  /// Of the dataset, or of the group whose numbered links lead to the frames.
  std::string path;
  /// The group that `path` is or is in.
  std::string group;
  Shape shape;
  DataType stored_type = DataType::uint32;
  /// One nameless channel, unless the dataset has a dimension for them.
  std::vector<std::string> channels{""};
  /// Where channels alternate in the dataset: the image of each frame and channel, if it has one. Otherwise empty.
  std::vector<std::optional<std::uint64_t>> images;
  /// In order, and with no gaps.
  std::vector<Segment> segments;
  std::vector<std::string> warnings;

  [[nodiscard]] std::uint64_t size() const {
    return segments.empty() ? 0 : segments.back().first + segments.back().count;
  }
  /// The frames up to the last that is there.
  [[nodiscard]] std::uint64_t held() const;
  /// Whether so many values go one to one with the frames. Those that are lost at the end need none.
  [[nodiscard]] bool has_one_for_each_frame(std::uint64_t count) const {
    return count > 0 && count >= held() && count <= size();
  }
  /// "/entry", for one.
  [[nodiscard]] std::string entry() const { return path.substr(0, path.find('/', 1)); }
};

/// An open file, for reading what lies beside its frames.
struct FileContext {
  hdf5::Id file;
  const Layout& layout;
  /// The path of its NXdetector, or empty.
  const std::string& detector;
  const std::shared_ptr<hdf5::SourceTracer>& tracer;
};

/// The names `data_000001`, `data_000002`, ... in a group, in order.
std::vector<std::string> numbered_links(hdf5::Id file, const std::string& group);

/// The dataset that is meant, or the group with the numbered links. Throws `InputError`.
std::string find_frames(hdf5::Id file, const hdf5::Location& location);

/// Sets `channels` and `images` in a layout that has its paths and shape, if the dataset holds several thresholds.
void find_channels(hdf5::Id file, const hdf5::Dataset& dataset, const std::shared_ptr<hdf5::SourceTracer>& tracer,
                   Layout& layout);

/// Throws `InputError`.
Layout read_layout(hdf5::Id file, const std::string& path, const std::shared_ptr<hdf5::SourceTracer>& tracer);

}  // namespace ringstream::frames
