#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "storage/frames/layout.hpp"
#include "storage/frames/units.hpp"

namespace ringstream::frames {

/// What a field says of each frame: one value for all, or one for each.
struct Readings {
  std::vector<double> values;

  [[nodiscard]] bool vary() const { return values.size() > 1; }
  /// NaN where there is none.
  [[nodiscard]] double at(std::uint64_t frame) const;
};

/// Reads the fields around a file's frames. Paths are absolute or relative to the detector, and the first that is
/// there counts. Measures are in metres, seconds, electronvolts and radians.
class MetadataFields {
 public:
  using Paths = std::initializer_list<std::string>;

  MetadataFields(const FileContext& context, std::vector<std::string>& warnings)
      : context_(context), warnings_(warnings) {}

  [[nodiscard]] const FileContext& context() const { return context_; }
  [[nodiscard]] hdf5::Handle open(const std::string& path) const;
  void warn(std::string warning) const { warnings_.push_back(std::move(warning)); }

  [[nodiscard]] std::string text(Paths paths) const;
  /// A field may repeat its value for each frame. One that varies is no fact about the series.
  [[nodiscard]] std::optional<double> number(Paths paths) const;
  [[nodiscard]] std::optional<bool> flag(Paths paths) const;
  [[nodiscard]] std::optional<double> measure(Quantity quantity, const AssumedUnit& assumed, Paths paths) const;
  /// Values that differ by more than jitter and do not go one to one with the frames are all NaN.
  [[nodiscard]] std::optional<Readings> readings(Quantity quantity, const AssumedUnit& assumed, Paths paths) const;
  /// The size of the field's unit. Nothing, and a warning, if it is unknown or cannot be told from `value`.
  [[nodiscard]] std::optional<double> unit_of(const std::string& path, Quantity quantity, const AssumedUnit& assumed,
                                              double value) const;

  /// The detector's scalars as a JSON object, or empty.
  [[nodiscard]] std::string as_json() const;

 private:
  const FileContext& context_;
  std::vector<std::string>& warnings_;
};

}  // namespace ringstream::frames
