#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "pipeline/sink.hpp"
#include "storage/nexus/nexus_file.hpp"

namespace ringstream {

struct NexusSinkOptions {
  bool overwrite = false;
  nexus::Site site;
  std::string sample;
  /// The path that the file will have, if it is written under another.
  std::string final_path;
};

/// The status that a lost frame's row gets.
constexpr nexus::FrameStatus saved_status(LostFrame::Kind kind) {
  return kind == LostFrame::Kind::dropped ? nexus::FrameStatus::dropped : nexus::FrameStatus::rejected;
}

/// Appends every series to one NeXus file, on the caller's thread. The first call that cannot write throws `IoError`.
/// Later ones do nothing, except that `end` sets `file_error` and `close` throws it again.
class NexusSink final : public Sink {
 public:
  /// Makes the file, which is removed again if no series comes. Throws `InputError`.
  NexusSink(const std::filesystem::path& path, NexusSinkOptions options);

  /// Gives the next series' first row to this frame, and names its input. Call it before that series begins and after
  /// the one before has, so `Pipeline::drain` between them.
  void continue_from(std::uint64_t first_frame, std::string source);
  /// Returns when the file is on the disk. Throws `IoError`, also if it was deleted meanwhile.
  void close();

  void begin(const SeriesStart& start) override;
  void use_recipe(const std::shared_ptr<const Recipe>& recipe, std::uint64_t config) override;
  void add(std::span<const FrameInfo> frames, std::span<const Patterns> patterns) override;
  void lose(const LostFrame& frame) override;
  void end(SeriesEnd& end) override;

 private:
  template <typename Work>
  void unless_failed(const Work& work);

  nexus::NexusFile file_;
  nexus::RecipePacker packer_;
  nexus::SeriesNotes next_notes_;
  std::optional<std::string> failure_;
};

}  // namespace ringstream
