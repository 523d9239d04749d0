#include "pipeline/files/outputs.hpp"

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
  // The text first: its refusals must come before an old NeXus file is replaced.
  if (!settings.text.formats.empty()) text_.emplace(settings.text).check(recipe);
  nexus_.emplace(settings.output, settings.nexus);
}

void Outputs::start_input(const std::string& location, std::uint64_t first_frame) {
  input_ = location;
  if (nexus_) nexus_->continue_from(first_frame, location);
}

void Outputs::explain(std::uint64_t frame, const std::string& cause) {
  const std::scoped_lock lock(mutex_);
  causes_.emplace_back(frame, cause);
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
  if (text_) text_->warn_of_old_files();
  report.losses = std::move(losses_);
  report.errors = std::move(errors_);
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
