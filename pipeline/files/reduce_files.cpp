#include "pipeline/files/reduce_files.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <numeric>

#include "core/log.hpp"
#include "core/stop_scope.hpp"
#include "pipeline/engine_choice.hpp"
#include "pipeline/files/input.hpp"
#include "pipeline/files/mask_check.hpp"
#include "pipeline/files/outputs.hpp"
#include "pipeline/files/stretches.hpp"
#include "pipeline/pipeline.hpp"
#include "pipeline/settings/reduction_settings.hpp"

namespace ringstream {
namespace files {
namespace {

/// Enough chunks to give every worker a full batch. A file is always there to be read, so more would gain nothing.
std::size_t file_buffer_bytes(const Engine& engine, const SeriesHeader& header) {
  constexpr std::size_t mebibyte = std::size_t{1} << 20U;
  const std::size_t frame = FrameFormat{*header.shape, *header.pixel_type}.frame_bytes();
  if (engine.memory() == Memory::device) return std::clamp(128 * frame, 8 * mebibyte, 256 * mebibyte);
  return std::clamp(32 * frame, 2 * mebibyte, 256 * mebibyte);
}

/// Notes the first frame with negative counts of which nothing tells whether they are flags or data.
class NegativeCountWatch final : public Sink {
 public:
  [[nodiscard]] bool has_seen_one() const { return frame_ != none; }
  [[nodiscard]] std::uint64_t frame() const { return frame_; }

  void lose(const LostFrame& lost) override {
    if (!has_seen_one() && lost.reason == name_of(ChunkFault::negative_counts)) frame_ = lost.number;
  }
  void begin(const SeriesStart& /*start*/) override {}
  void use_recipe(const std::shared_ptr<const Recipe>& /*recipe*/, std::uint64_t /*config*/) override {}
  void add(std::span<const FrameInfo> /*frames*/, std::span<const Patterns> /*patterns*/) override {}
  void end(SeriesEnd& /*end*/) override {}

 private:
  static constexpr std::uint64_t none = UINT64_MAX;
  std::atomic<std::uint64_t> frame_ = none;
};

class FileRun {
 public:
  using Clock = std::chrono::steady_clock;

  FileRun(const SettingsTable& table, std::stop_token stop, std::function<void(const FileProgress&)> on_progress)
      : table_(table), settings_(table), stop_(std::move(stop)), on_progress_(std::move(on_progress)) {
    if (settings_.read_only) return;
    request_ = read_reduction_request(table);
    for (const std::string& name : monitor_names(*request_)) {
      if (name.find('/') != std::string::npos) {
        throw InputError("the monitor is '{0}'; expected a name, as in --value i0={0} --monitor i0", name);
      }
      settings_.values.try_emplace(name, name);
      settings_.monitors.push_back(name);
    }
  }

  FileReport run(std::span<const std::string> locations, std::shared_ptr<Engine> engine) {
    check_inputs(locations);
    engine_ = engine ? EngineChoice{.engine = std::move(engine), .threads = settings_.threads} : choose_engine(table_);
    for (std::size_t index = 0; index < locations.size() && !stop_.stop_requested(); ++index) {
      Input input(locations[index], settings_);
      for (const std::string& warning : input.file().warnings())
        log::warning("{}: {}", input.file().location(), warning);
      if (settings_.read_only) {
        read(input);
      } else {
        reduce(input);
      }
    }
    began_ = Clock::now();
    outputs_->close(report_);
    report_.errors.insert(report_.errors.end(), mask_doubts_.begin(), mask_doubts_.end());
    count_time();
    report_.stopped = report_.done + report_.lost < report_.expected;
    return std::move(report_);
  }

 private:
  /// Opens each input once beforehand, so that a mistyped name costs no output and no hour of work.
  void check_inputs(std::span<const std::string> locations) {
    if (locations.empty()) throw InputError("no input is named; expected FILE or FILE::DATASET");
    std::error_code ignored;
    const bool exists = !settings_.read_only && std::filesystem::exists(settings_.output, ignored);
    if (exists) refuse_to_overwrite_settings(table_, *request_, settings_.output);
    for (const std::string& location : locations) {
      const Input input(location, settings_);
      if (request_) require_fitting_calibration(input.file(), input.range(), *request_);
      // How a mask fits is a matter of the detector, so one input tells.
      if (request_ && &location == locations.data()) require_upright_mask(input.file(), input.range(), *request_);
      report_.expected += input.range().size();
      if (settings_.frames.end != FrameRange().end && input.range().end < settings_.frames.end) {
        log::warning("{} has only {} frames, fewer than --frames asks for", input.file().location(),
                     input.file().size());
      }
      if (exists && settings_.nexus.overwrite && input.file().draws_on(settings_.output)) {
        throw InputError("the output {} is part of the input {}; choose another name", settings_.output.string(),
                         location);
      }
    }
    if (exists && !settings_.nexus.overwrite) {
      throw InputError("{} exists; choose another name, or add --overwrite", settings_.output.string());
    }
  }

  void read(const Input& input) {
    std::vector<std::size_t> channels(input.file().header()->channels.size());
    std::iota(channels.begin(), channels.end(), 0);
    outputs_->start_input(input.file().location(), input.range().first);
    began_ = Clock::now();
    for_each_frame(input.file(), input.range(), std::move(channels), [this](ReadFrame& read) {
      if (read.missing) {
        outputs_->lose({.number = read.frame.info.number, .reason = read.missing->reason()});
      } else {
        outputs_->count_done(1);
      }
    });
    count_time();
  }

  void reduce(Input& input) {
    const FrameFile& file = input.file();
    if (!pipeline_) {
      pipeline_.emplace(engine_.engine, request_,
                        PipelineOptions{.buffer_bytes = file_buffer_bytes(*engine_.engine, *file.header()),
                                        .overload = Overload::hold,
                                        .threads = engine_.threads},
                        PipelineHooks{.sinks = {outputs_, negative_counts_}});
    }
    for (const Stretch& stretch : stretches_of(file, input.range(), *request_)) {
      if (!stop_.stop_requested()) reduce(input, stretch);
      if (!negative_counts_->has_seen_one()) continue;
      // The answer also decides what -1 and -2 were in the frames so far.
      outputs_->discard();
      throw InputError("{}: frame {}: {}", file.location(), negative_counts_->frame(),
                       describe(ChunkFault::negative_counts));
    }
    input.warn_of_absent_values();
  }

  void note_missing_mask(const FrameFile& file, const Doubts& doubts) {
    if (!doubts.contains(doubt::mask)) return;
    std::string line = fmt::format("{}: {}, so bad pixels may have counted as signal; pass a mask with --mask",
                                   file.location(), doubts.at(doubt::mask));
    if (mask_doubts_.empty() || mask_doubts_.back() != line) mask_doubts_.push_back(std::move(line));
  }

  void reduce(Input& input, const Stretch& stretch) {
    const FrameFile& file = input.file();
    const std::shared_ptr<const SeriesHeader> header = header_at(file, stretch.frames.first, *request_);
    std::shared_ptr<const Recipe> recipe;
    std::vector<std::size_t> channels;
    std::string refusal = stretch.refusal;
    try {
      const StopScope scope(&stop_);
      recipe = pipeline_->prepare(*header, *header->shape);
      channels = input.channels_for(*recipe);
      note_missing_mask(file, recipe->doubts(*header));
    } catch (const Interrupted&) {
      return;
    } catch (const InputError& error) {
      if (series_ == 0) throw InputError("{}: {}", file.location(), error.what());
      // The output holds earlier inputs by now, and later ones may be sound.
      refusal = error.what();
    }
    if (stop_.stop_requested()) return;
    if (series_ == 0) outputs_->open(settings_, *recipe);

    began_ = Clock::now();
    outputs_->start_input(file.location(), stretch.frames.first);
    pipeline_->begin({.id = {.series = ++series_}, .expected = stretch.frames.size(), .header = header});
    if (refusal.empty()) {
      for_each_frame(file, stretch.frames, std::move(channels), [&](ReadFrame& read) { submit(input, read); });
    } else {
      for (std::uint64_t frame = stretch.frames.first; frame < stretch.frames.end; ++frame) {
        outputs_->explain(frame, refusal);
        pipeline_->lose({.number = frame, .reason = "no_plan"});
      }
    }
    pipeline_->end({.reason = must_stop() ? "shutdown" : "end"});
    pipeline_->drain();
    count_time();
  }

  [[nodiscard]] bool must_stop() const { return stop_.stop_requested() || negative_counts_->has_seen_one(); }

  void submit(Input& input, ReadFrame& read) {
    input.describe(read.frame.info);
    if (read.missing) {
      pipeline_->lose({.number = read.frame.info.number, .reason = read.missing->reason()});
      // Losses take no room in the buffer, so nothing else would hold back a long run of them.
      if (++losses_since_drain_ % 4096 == 0) pipeline_->drain();
    } else {
      pipeline_->submit(std::move(read.frame));
    }
  }

  template <typename Take>
  void for_each_frame(const FrameFile& file, FrameRange range, std::vector<std::size_t> channels, Take take) {
    ChunkReader reader(file, range, std::move(channels), *engine_.engine, settings_.read_threads);
    for (auto block = reader.next(); !block.empty() && !must_stop(); block = reader.next()) {
      for (ReadFrame& read : block) {
        if (read.missing) outputs_->explain(read.frame.info.number, read.missing->what());
        for (const ChannelImage& image : read.frame.channels) report_.bytes += image.chunk.size();
        take(read);
      }
      outputs_->update(report_);
      count_time();
      if (on_progress_) on_progress_(report_);
    }
  }

  /// Adds the time since `began_` to the report, and starts anew.
  void count_time() {
    const auto now = Clock::now();
    report_.seconds += std::chrono::duration<double>(now - std::exchange(began_, now)).count();
  }

  const SettingsTable& table_;
  FileSettings settings_;
  std::stop_token stop_;
  std::function<void(const FileProgress&)> on_progress_;
  std::shared_ptr<const ReductionRequest> request_;
  EngineChoice engine_;
  std::shared_ptr<Outputs> outputs_ = std::make_shared<Outputs>();
  std::shared_ptr<NegativeCountWatch> negative_counts_ = std::make_shared<NegativeCountWatch>();
  std::optional<Pipeline> pipeline_;
  /// The number of the last series that began.
  std::uint64_t series_ = 0;
  std::vector<std::string> mask_doubts_;
  FileReport report_;
  Clock::time_point began_;
  std::uint64_t losses_since_drain_ = 0;
};

}  // namespace
}  // namespace files

std::vector<std::string> FileReport::problems() const {
  std::vector<std::string> lines;
  std::uint64_t listed = 0;
  for (const LostFrames& loss : losses) {
    listed += loss.last - loss.first + 1;
    const std::string frames = loss.first == loss.last ? fmt::format("frame {}", loss.first)
                                                       : fmt::format("frames {} to {}", loss.first, loss.last);
    lines.push_back(fmt::format("{}: {} lost ({}){}{}", loss.input, frames, loss.reason, loss.cause.empty() ? "" : ": ",
                                loss.cause));
  }
  if (listed < lost) lines.push_back(fmt::format("and {} more frames are lost", lost - listed));
  lines.insert(lines.end(), errors.begin(), errors.end());
  return lines;
}

FileReport reduce_files(std::span<const std::string> inputs, const SettingsTable& settings, const std::stop_token& stop,
                        const std::function<void(const FileProgress&)>& on_progress, std::shared_ptr<Engine> engine) {
  return files::FileRun(settings, stop, on_progress).run(inputs, std::move(engine));
}

}  // namespace ringstream
