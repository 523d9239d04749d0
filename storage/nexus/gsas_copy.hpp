#pragma once

#include <optional>

#include "storage/nexus/output_data.hpp"

namespace ringstream::nexus {

/// A pattern or cake once more, as GSAS-II needs it: along degrees of 2θ, and with zeros of no weight in its empty
/// bins, since one NaN spoils a whole refinement. GSAS-II takes the last NXdata below a subentry, so this one is made
/// after `data`, and a level further down, where other readers do not look.
class GsasCopy {
 public:
  static constexpr const char* group_name = "gsas_ii";

  /// Nothing if the output gets no copy. The wavelength is in metres. `live_series` is null if the results can wait for
  /// the disk.
  static std::optional<OutputDescription> describe(const OutputDescription& output, std::optional<double> wavelength,
                                                   const SeriesStart* live_series);

  /// `copy` comes from `describe`. `frames` must outlive this.
  GsasCopy(hdf5::Id subentry, const OutputDescription& copy, const FrameTable& frames);

  /// Takes the output's own patterns.
  void add(const Patterns& patterns);
  void flush() { data_.flush(); }

 private:
  OutputData data_;
};

}  // namespace ringstream::nexus
