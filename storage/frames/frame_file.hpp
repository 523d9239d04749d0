#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "protocol/chunk.hpp"
#include "protocol/series_header.hpp"
#include "storage/hdf5/missing_data.hpp"

namespace ringstream {

/// One frame cannot be had from its file. The others may well be there.
using MissingFrame = hdf5::MissingData;

/// A frame that has been found and not yet read.
struct StoredFrame {
  /// The codec and the type can differ from frame to frame. The codec is `raw` for whatever the engines do not decode
  /// themselves.
  FrameFormat format;
  std::size_t size = 0;
  /// Fills `size` bytes, or throws `MissingFrame`. Any number of these may run at once. Returns `format`, except that
  /// 64-bit counts which turn out not to fit uint32 come as int32 or float32.
  std::function<FrameFormat(std::span<std::byte>)> read;
  /// It shares chunks with its neighbours, which are decoded over and over unless frames are read in order.
  bool best_in_order = false;
};

/// In seconds; NaN where unknown.
struct FrameTiming {
  /// From an origin that is the same throughout the file.
  double start = 0;
  double exposure = 0;
};

/// A number for each frame, or NaN where the file has none.
using FrameValues = std::function<double(std::uint64_t frame)>;

/// The frames of an HDF5 file, wherever its links and virtual datasets keep them. Thread-safe.
class FrameFile {
 public:
  /// Takes "FILE" or "FILE::DATASET". Throws `InputError`, which lists the candidates if there are several.
  explicit FrameFile(const std::string& location);
  ~FrameFile();
  FrameFile(const FrameFile&) = delete;
  FrameFile& operator=(const FrameFile&) = delete;

  /// "FILE::DATASET"
  [[nodiscard]] const std::string& location() const;
  /// Counts the missing frames too.
  [[nodiscard]] std::uint64_t size() const;
  /// Always has the shape, the pixel type, the number of frames and at least one channel. The wavelength and the
  /// geometry are those of frame 0.
  [[nodiscard]] const std::shared_ptr<const SeriesHeader>& header() const;
  /// The header for those who read the dataset themselves: its valid range is that of the counts before any scaling,
  /// and it has no geometry.
  [[nodiscard]] const SeriesHeader& header_as_stored() const;
  /// What was unusable in the header and left out, and what is doubtful about the `values` so far.
  [[nodiscard]] const std::vector<std::string>& warnings() const;

  [[nodiscard]] bool wavelength_varies() const;
  [[nodiscard]] bool detector_moves() const;
  /// Replaces the wavelength and the geometry in `header` by that frame's.
  void describe_setup(std::uint64_t frame, SeriesHeader& header) const;

  /// `channel` is an index into the header's channels. Throws `MissingFrame`. This file must outlive the result.
  [[nodiscard]] StoredFrame locate(std::uint64_t frame, std::size_t channel = 0) const;
  [[nodiscard]] FrameTiming timing(std::uint64_t frame) const;

  /// NXdetector's `image_key`: 0 for the sample, 1 for a flat, 2 for a dark and 3 for an invalid frame. Empty unless
  /// the file has frames that are not the sample's.
  [[nodiscard]] const FrameValues& image_keys() const;

  /// Whether values are refused if there are clearly more of them than frames.
  enum class Fit : std::uint8_t { loose, close };
  /// Takes "FILE::DATASET", a path in this file, or the name of a dataset near the frames. Throws `InputError`.
  [[nodiscard]] FrameValues values(const std::string& where, Fit fit = Fit::loose) const;

  /// The files that frames, links and the `values` so far lead into.
  [[nodiscard]] std::set<std::string> source_files() const;
  /// Whether frames or links lead into that file, which must then not be overwritten.
  [[nodiscard]] bool draws_on(const std::string& path) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ringstream
