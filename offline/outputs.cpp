#include "offline/outputs.hpp"

#include "storage/nexus/reduced_frames.hpp"

namespace ringstream::files {
namespace {

constexpr std::size_t most_reported_losses = 1000;

std::string chunk_fault_cause(std::string_view reason) {
  using enum ChunkFault;
  for (const ChunkFault fault : {truncated, wrong_size, bad_block_size, corrupt}) {
    if (name_of(fault) == reason) return std::string(describe(fault));
  }
  return "";
}

}  // namespace

void Outputs::open(const FileSettings& settings, const Recipe& recipe) {
  output_ = settings.output;
  if (!settings.text.formats.empty()) text_.emplace(settings.text, recipe);
  std::error_code ignored;
  const bool exists = std::filesystem::exists(output_, ignored);
  if (exists && !std::filesystem::is_regular_file(output_, ignored)) {
    throw InputError("{} is not an ordinary file; expected the name of a file", output_.string());
  }

  NexusSinkOptions options = settings.nexus;
  options.final_path = output_;
  if (options.overwrite && (exists || (text_ && text_->folder().has_old_files()))) {
    held_back_ = output_.string() + ".incomplete";
    if (text_) text_->folder().hold_back();
  }
  nexus_.emplace(held_back_.empty() ? output_ : held_back_, std::move(options));
}

void Outputs::start_input(const std::string& location, std::uint64_t first_frame) {
  if (text_ && (location != input_ || first_frame <= first_frame_)) text_->next_input();
  input_ = location;
  first_frame_ = first_frame;
  if (nexus_) nexus_->continue_from(first_frame, location);
}

void Outputs::explain(std::uint64_t frame, const std::string& cause) {
  const std::scoped_lock lock(mutex_);
  causes_.emplace_back(frame, cause);
}

void Outputs::note_doubts(const std::string& location, const Doubts& doubts) {
  if (!doubts.contains(doubt::mask)) return;
  std::string line = fmt::format("{}: {}, so bad pixels may have counted as signal; pass a mask with --mask", location,
                                 doubts.at(doubt::mask));
  if (mask_doubts_.empty() || mask_doubts_.back() != line) mask_doubts_.push_back(std::move(line));
}

std::optional<std::uint64_t> Outputs::frame_with_negative_counts() const {
  const std::scoped_lock lock(mutex_);
  return negative_counts_at_;
}

void Outputs::count_done(std::uint64_t frames) {
  const std::scoped_lock lock(mutex_);
  done_ += frames;
}

void Outputs::update(FileProgress& progress) const {
  const std::scoped_lock lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
  progress.done = done_;
  progress.lost = lost_;
}

void Outputs::close(FileReport& report) {
  update(report);
  if (nexus_) nexus_->close();
  report.losses = std::move(losses_);
  report.errors = std::move(errors_);
  if (!held_back_.empty()) replace_old_result(report);
  report.errors.insert(report.errors.end(), mask_doubts_.begin(), mask_doubts_.end());
}

void Outputs::discard() noexcept {
  if (text_) text_->folder().discard();
  text_.reset();
  if (!nexus_) return;
  nexus_.reset();
  std::error_code ignored;
  std::filesystem::remove(held_back_.empty() ? output_ : held_back_, ignored);
}

void Outputs::replace_old_result(FileReport& report) {
  // An input with a damaged frame must be reducible again, but not one that has lost its data files meanwhile.
  const bool ended = report.done + report.lost >= report.expected;
  const bool as_whole =
      report.complete() || (ended && report.done > 0 && report.done >= nexus::reduced_frames_in(output_));
  if (!as_whole) {
    report.errors.push_back(fmt::format("the earlier result stays as it was; this run's is in {}{}",
                                        held_back_.string(), text_ ? " and " + text_->folder().path().string() : ""));
    return;
  }
  if (text_) text_->replace_old_files();
  std::error_code error;
  std::filesystem::rename(held_back_, output_, error);
  if (error) {
    throw IoError("cannot replace {}: {}; the result is in {}", output_.string(), error.message(), held_back_.string());
  }
  held_back_.clear();
}

template <typename Call>
void Outputs::forward(Call call) {
  const auto attempt = [&](Sink& sink) {
    try {
      call(sink);
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      if (!failure_) failure_ = std::current_exception();
    }
  };
  if (nexus_) attempt(*nexus_);
  if (text_) attempt(*text_);
}

void Outputs::begin(const SeriesStart& start) {
  forward([&](Sink& sink) { sink.begin(start); });
}

void Outputs::use_recipe(const std::shared_ptr<const Recipe>& recipe, std::uint64_t config) {
  forward([&](Sink& sink) { sink.use_recipe(recipe, config); });
}

void Outputs::add(std::span<const FrameInfo> frames, std::span<const Patterns> patterns) {
  forward([&](Sink& sink) { sink.add(frames, patterns); });
  count_done(frames.size());
}

void Outputs::lose(const LostFrame& frame) {
  forward([&](Sink& sink) { sink.lose(frame); });
  const std::scoped_lock lock(mutex_);
  ++lost_;
  if (!negative_counts_at_ && frame.reason == name_of(ChunkFault::negative_counts)) {
    negative_counts_at_ = frame.number;
    stop_.request_stop();
  }
  LostFrames loss{input_, frame.number, frame.number, std::string(frame.reason), chunk_fault_cause(frame.reason)};
  if (!causes_.empty() && causes_.front().first == frame.number) {
    loss.cause = std::move(causes_.front().second);
    causes_.pop_front();
  }
  LostFrames* last = losses_.empty() ? nullptr : &losses_.back();
  if (last != nullptr && last->last + 1 == loss.first &&
      std::tie(last->input, last->reason, last->cause) == std::tie(loss.input, loss.reason, loss.cause)) {
    last->last = loss.last;
  } else if (losses_.size() < most_reported_losses) {
    losses_.push_back(std::move(loss));
  }
}

void Outputs::end(SeriesEnd& end) {
  forward([&](Sink& sink) { sink.end(end); });
  if (end.error) errors_.push_back(fmt::format("{}: {}", input_, *end.error));
}

}  // namespace ringstream::files
