#include "pipeline/saving/nexus_sink.hpp"

#include <utility>

namespace ringstream {

NexusSink::NexusSink(const std::filesystem::path& path, NexusSinkOptions options)
    : file_(NewFile::create(path.string(), options.overwrite), {.site = std::move(options.site),
                                                                .sample = std::move(options.sample),
                                                                .final_path = std::move(options.final_path)}) {}

template <typename Work>
void NexusSink::unless_failed(const Work& work) {
  if (failure_) return;
  try {
    work();
  } catch (const std::exception& error) {
    failure_ = error.what();
    throw;
  }
}

void NexusSink::continue_from(std::uint64_t first_frame, std::string source) {
  next_notes_ = {.first_frame = first_frame, .source = std::move(source)};
}

void NexusSink::close() {
  if (failure_) throw IoError("{}", *failure_);
  unless_failed([&] { file_.close(); });
  file_.sync_task()();
  if (!file_.is_in_place()) throw IoError("{} was deleted or moved while it was written", file_.path());
}

void NexusSink::begin(const SeriesStart& start) {
  unless_failed([&] { file_.begin(start, std::exchange(next_notes_, {})); });
}

void NexusSink::use_recipe(const std::shared_ptr<const Recipe>& recipe, std::uint64_t config) {
  unless_failed([&] { file_.use_recipe(packer_.pack(recipe), config); });
}

void NexusSink::add(std::span<const FrameInfo> frames, std::span<const Patterns> patterns) {
  unless_failed([&] { file_.add(frames, patterns); });
}

void NexusSink::lose(const LostFrame& frame) {
  unless_failed([&] { file_.lose(frame.number, saved_status(frame.kind), frame.reason); });
}

void NexusSink::end(SeriesEnd& end) {
  end.file_error = failure_;
  unless_failed([&] {
    end.file_error = file_.end(end);
    file_.flush();
    end.file = file_.path();
  });
}

}  // namespace ringstream
