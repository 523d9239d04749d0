#include "sources/files/series_source.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <numeric>

#include "core/errors.hpp"
#include "core/log.hpp"
#include "reduce/motion/motion.hpp"
#include "sources/files/asked_values.hpp"
#include "sources/files/file_setup.hpp"

namespace ringstream {
namespace files {
namespace {

FrameRange frames_that_exist(const FrameSeries& file, FrameRange wanted) {
  const FrameRange range{wanted.first, std::min(wanted.end, file.size())};
  if (range.first < range.end) return range;
  throw InputError("{} has frames 0 to {}, and --frames starts at {}", file.location(), file.size() - 1, range.first);
}

class SeriesSource final : public FileSource {
 public:
  SeriesSource(std::unique_ptr<const FrameSeries> frames, const FileSourceOptions& options)
      : owned_(std::move(frames)),
        file_(*owned_),
        range_(frames_that_exist(file_, options.frames)),
        read_threads_(options.read_threads),
        values_(file_, range_, options) {}

  [[nodiscard]] const std::string& location() const override { return file_.location(); }
  [[nodiscard]] const SeriesHeader& header() const override { return *file_.header(); }
  [[nodiscard]] const FrameSeries* series() const override { return &file_; }
  [[nodiscard]] FrameRange frames() const override { return range_; }
  [[nodiscard]] std::size_t frame_bytes() const override {
    return FrameFormat{*file_.header()->shape, *file_.header()->pixel_type}.frame_bytes();
  }
  [[nodiscard]] std::set<std::string> linked_files() const override {
    std::set<std::string> files = file_.source_files();
    files.insert(values_.files().begin(), values_.files().end());
    return files;
  }
  [[nodiscard]] std::string file_of(std::uint64_t frame) const override { return file_.file_of(frame); }
  [[nodiscard]] bool draws_on(const std::string& path) const override {
    std::error_code ignored;
    return std::ranges::any_of(linked_files(),
                               [&](const std::string& own) { return std::filesystem::equivalent(own, path, ignored); });
  }

  void check(const ReductionRequest& request, bool first_input) const override {
    require_fitting_calibration(file_, range_, request);
    if (first_input) require_upright_mask(file_, range_, request);
    // Positions that were read on another clock would spoil every frame, as such a monitor would.
    if (request.motion) values_.require_close_fit(request.motion->positions);
  }

  void run(SourceOutput& output, const std::stop_token& stop) override {
    warn_of_header();
    const std::shared_ptr<const ReductionRequest> request = output.next_request();
    for (const Stretch& stretch : stretches_of(file_, range_, *request)) {
      if (!stop.stop_requested()) send(stretch, header_of(stretch.frames, *request), output, stop);
    }
    values_.warn();
  }

  void read(Engine& engine, const std::stop_token& stop, const TakeFrame& take, const TakeLoss& lose) override {
    warn_of_header();
    std::vector<std::size_t> channels(file_.header()->channels.size());
    std::iota(channels.begin(), channels.end(), 0);
    for_each_frame(range_, std::move(channels), engine, stop, [&](const ReadFrame& one) {
      one.missing ? lose(loss_of(one), one.missing->what()) : take(one.frame);
    });
  }

 private:
  static LostFrame loss_of(const ReadFrame& one) {
    return {.number = one.frame.info.number, .reason = one.missing->reason(), .info = one.frame.info};
  }

  /// Its fields name the file of each frame, which nothing else in the output would tell.
  [[nodiscard]] std::shared_ptr<const SeriesHeader> header_of(FrameRange frames,
                                                              const ReductionRequest& request) const {
    auto header = header_at(file_, frames.first, request);
    if (file_.file_of(frames.first).empty()) return header;
    auto fields = nlohmann::json::parse(header->fields_json);
    fields["frame_of_first_file"] = frames.first;
    nlohmann::json& files = fields["files"] = nlohmann::json::array();
    for (std::uint64_t frame = frames.first; frame < frames.end; ++frame) files.push_back(file_.file_of(frame));
    auto named = std::make_shared<SeriesHeader>(*header);
    named->fields_json = fields.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    return named;
  }

  void send(const Stretch& stretch, const std::shared_ptr<const SeriesHeader>& header, SourceOutput& output,
            const std::stop_token& stop) {
    SourceOutput::Preparation prepared = output.prepare(*header, {file_.location(), stretch.frames.first});
    if (stop.stop_requested()) return;
    const std::string refusal = prepared.refusal.empty() ? stretch.refusal : prepared.refusal;
    output.begin({.id = {.series = ++series_}, .expected = stretch.frames.size(), .header = header});
    if (refusal.empty()) {
      for_each_frame(stretch.frames, std::move(prepared.channels), output.engine(), stop, [&](ReadFrame& one) {
        values_.describe(one.frame.info);
        if (!one.missing) return output.submit(std::move(one.frame));
        output.explain_loss(one.frame.info.number, one.missing->what());
        output.lose(loss_of(one));
      });
    } else {
      for (std::uint64_t frame = stretch.frames.first; frame < stretch.frames.end; ++frame) {
        output.explain_loss(frame, refusal);
        FrameInfo info{.number = frame};
        values_.describe(info);
        output.lose({.number = frame, .reason = "no_plan", .info = std::move(info)});
      }
    }
    output.end({.reason = stop.stop_requested() ? "shutdown" : "end"});
  }

  template <typename Take>
  void for_each_frame(FrameRange range, std::vector<std::size_t> channels, Engine& engine, const std::stop_token& stop,
                      const Take& take) const {
    ChunkReader reader(file_, range, std::move(channels), engine, read_threads_);
    for (auto block = reader.next(); !block.empty() && !stop.stop_requested(); block = reader.next()) {
      for (ReadFrame& one : block) take(one);
    }
  }

  void warn_of_header() const {
    for (const std::string& warning : file_.warnings()) log::warning("{}: {}", file_.location(), warning);
  }

  const std::unique_ptr<const FrameSeries> owned_;
  const FrameSeries& file_;
  const FrameRange range_;
  const std::size_t read_threads_;
  AskedValues values_;
  std::uint64_t series_ = 0;
};

}  // namespace
}  // namespace files

std::unique_ptr<FileSource> make_series_source(std::unique_ptr<const FrameSeries> frames,
                                               const FileSourceOptions& options) {
  return std::make_unique<files::SeriesSource>(std::move(frames), options);
}

}  // namespace ringstream
