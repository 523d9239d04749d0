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
  /// In order, and with no gaps.
  std::vector<Segment> segments;
  std::vector<std::string> warnings;

  [[nodiscard]] std::uint64_t size() const {
    return segments.empty() ? 0 : segments.back().first + segments.back().count;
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

/// Throws `InputError`.
Layout read_layout(hdf5::Id file, const std::string& path, hdf5::SourceTracer& tracer);

}  // namespace ringstream::frames
