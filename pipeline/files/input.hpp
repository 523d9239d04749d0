#pragma once

#include <map>
#include <string>
#include <vector>

#include "pipeline/files/file_settings.hpp"

namespace ringstream::files {

/// A file with the settings applied to it.
class Input {
 public:
  /// Throws `InputError`.
  Input(const std::string& location, const FileSettings& settings);

  [[nodiscard]] const FrameFile& file() const { return file_; }
  [[nodiscard]] FrameRange range() const { return range_; }

  /// The header's channels that the recipe reads, in order. Throws `InputError` if one is not there.
  [[nodiscard]] std::vector<std::size_t> channels_for(const Recipe& recipe) const;
  /// Adds the times and the beamline values. Takes frames in order.
  void describe(FrameInfo& frame);
  /// Of what `describe` did not find, and of unusable monitors.
  void warn_of_absent_values() const;

 private:
  struct Value {
    FrameValues read;
    std::uint64_t absent = 0;
    bool is_monitor = false;
    /// Frames whose monitor nothing can be divided by.
    std::uint64_t unusable = 0;
  };

  FrameFile file_;
  FrameRange range_;
  std::map<std::string, Value> values_;
  double time_origin_ = std::numeric_limits<double>::quiet_NaN();
};

}  // namespace ringstream::files
