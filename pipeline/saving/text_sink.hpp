#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "pipeline/sink.hpp"
#include "storage/text/pattern_text.hpp"

namespace ringstream {

struct TextSinkOptions {
  std::filesystem::path folder;
  std::string stem;
  std::vector<TextFormat> formats;
  bool overwrite = false;
};

/// Writes each 1D pattern to FOLDER/STEM_NAME_NUMBER.EXT, and each slice of a cake to STEM_NAME_NUMBER_SLICE.EXT.
/// NUMBER is the frame's, or for a sum its first frame's. From the second series on, STEM is followed by `_2` and so
/// on.
class TextSink final : public Sink {
 public:
  /// Makes the folder. Throws `InputError`, also if it has such files already and they may not be overwritten.
  explicit TextSink(TextSinkOptions options);

  /// Throws `InputError` if the recipe has nothing to export, or lacks the errors that a format needs.
  void check(const Recipe& recipe) const;
  /// Says so if files of an earlier run are still there, since they would pass for this one's.
  void warn_of_old_files() const;

  void begin(const SeriesStart& start) override;
  void use_recipe(const std::shared_ptr<const Recipe>& recipe, std::uint64_t config) override;
  void add(std::span<const FrameInfo> frames, std::span<const Patterns> patterns) override;
  void lose(const LostFrame& /*frame*/) override {}
  void end(SeriesEnd& /*end*/) override {}

 private:
  void export_rows(const OutputDescription& output, const Patterns& patterns);
  void write(const std::string& name, const TextPattern& pattern);

  TextSinkOptions options_;
  int series_ = 0;
  std::uint64_t old_files_ = 0;
  std::shared_ptr<const Recipe> recipe_;
};

}  // namespace ringstream
