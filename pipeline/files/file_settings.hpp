#pragma once

#include <map>
#include <string>
#include <vector>

#include "pipeline/files/chunk_reader.hpp"
#include "pipeline/saving/nexus_sink.hpp"
#include "pipeline/saving/text_sink.hpp"
#include "reduce/recipe/request.hpp"
#include "settings/table.hpp"

namespace ringstream::files {

/// What `reduce` is told beside the reductions and the engine.
struct FileSettings {
  /// Throws `InputError`.
  explicit FileSettings(const SettingsTable& settings);

  bool read_only = false;
  std::filesystem::path output;
  NexusSinkOptions nexus;
  /// No text is exported if it has no formats.
  TextSinkOptions text;
  FrameRange frames;
  /// 0 means all cores.
  std::size_t threads = 0;
  std::size_t read_threads = 1;
  /// Where each beamline value is, by its name.
  std::map<std::string, std::string> values;
  /// The names of those that results are divided by.
  std::vector<std::string> monitors;
};

/// Throws `InputError` if a setting names that file as one to read.
void refuse_to_overwrite_settings(const SettingsTable& settings, const ReductionRequest& request,
                                  const std::filesystem::path& output);

/// The mask, flat and dark files that the calibration itself names.
std::vector<std::string> files_of_calibration(const ReductionRequest& request);

}  // namespace ringstream::files
