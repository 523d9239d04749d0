#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "sources/source.hpp"

namespace ringstream {

/// From `first` up to, and not including, `end`.
struct FrameRange {
  std::uint64_t first = 0;
  std::uint64_t end = UINT64_MAX;

  [[nodiscard]] std::uint64_t size() const { return end - first; }
};

struct FileSourceOptions {
  FrameRange frames;
  std::size_t read_threads = 1;
  /// Where each beamline value is, by its name.
  std::map<std::string, std::string> values;
  /// The names of those that results are divided by.
  std::vector<std::string> monitors;
};

/// Its frames are all there, so they can be counted and checked before any is reduced.
class FileSource : public Source {
 public:
  using TakeFrame = std::function<void(const Frame&)>;
  using TakeLoss = std::function<void(const LostFrame&, const std::string& cause)>;

  [[nodiscard]] bool can_be_held_back() const final { return true; }

  /// For messages and for the saved file.
  [[nodiscard]] virtual const std::string& location() const = 0;
  /// Those that were asked for and exist. Never empty.
  [[nodiscard]] virtual FrameRange frames() const = 0;
  /// Of a frame that is not compressed.
  [[nodiscard]] virtual std::size_t frame_bytes() const = 0;
  /// The further files that its frames and values lie in.
  [[nodiscard]] virtual std::set<std::string> linked_files() const = 0;
  /// Whether it reads that file, which must then not be overwritten.
  [[nodiscard]] virtual bool draws_on(const std::string& path) const = 0;
  /// Throws `InputError` if the files contradict the request. What is a matter of the detector alone is only checked
  /// for the `first_input`.
  virtual void check(const ReductionRequest& request, bool first_input) const = 0;
  /// In place of `run`: reads every channel of every frame, and reduces nothing.
  virtual void read(Engine& engine, const std::stop_token& stop, const TakeFrame& take, const TakeLoss& lose) = 0;
};

/// Chooses the kind. Throws `InputError`.
std::unique_ptr<FileSource> open_file_source(const std::string& location, const FileSourceOptions& options);

}  // namespace ringstream
