#pragma once

#include <optional>
#include <stop_token>
#include <string_view>

#include "core/log.hpp"
#include "pipeline/pipeline.hpp"

namespace ringstream {

/// An image that has no place among a series' frames.
struct Misfit {
  std::string_view reason;
  std::uint64_t series = 0;
  /// Unknown if the message was too damaged.
  std::optional<std::uint64_t> frame;
};

/// Takes series one after the other, each in frame order, and one call at a time. Each image comes once: by `submit`,
/// `lose` or one of the rejections.
class SeriesOutput {
 public:
  virtual ~SeriesOutput() = default;

  virtual void begin(SeriesStart start) = 0;
  virtual void submit(Frame frame) = 0;
  virtual void lose(const LostFrame& frame) = 0;
  /// That many numbers were given up on.
  virtual void skip(std::uint64_t count) = 0;
  /// Counts for the open series.
  virtual void reject_in_series(const Misfit& image) = 0;
  /// Counts for no series.
  virtual void reject_stray(const Misfit& image) = 0;
  virtual void end(Ending ending) = 0;
};

/// Where in a file a series lies.
struct SeriesOrigin {
  std::string location;
  std::uint64_t first_frame = 0;
};

/// The one way from any source into the pipeline. The service and `reduce` each add their own bookkeeping to it.
class SourceOutput : public SeriesOutput {
 public:
  struct Preparation {
    /// Null if the series cannot be reduced.
    std::shared_ptr<const Recipe> recipe;
    /// Indices of the header's channels that it reads, in order.
    std::vector<std::size_t> channels;
    /// Why it cannot be reduced.
    std::string refusal;
  };

  /// Both must outlive it.
  SourceOutput(Pipeline& pipeline, Engine& engine) : pipeline_(pipeline), engine_(engine) {}

  /// For `allocate_input`: frames in that memory reach the engine without a further copy.
  [[nodiscard]] Engine& engine() const { return engine_; }
  /// What the next series will be reduced by. Ask only between series.
  [[nodiscard]] virtual std::shared_ptr<const ReductionRequest> next_request() = 0;

  /// Optional, before `begin`: compiles the plan on this thread, so that only the channels in use need be read. The
  /// header has the shape and at least one channel.
  virtual Preparation prepare(const SeriesHeader& header, const SeriesOrigin& origin);
  /// Optional, just before `lose`: the cause in full.
  virtual void explain_loss(std::uint64_t frame, const std::string& cause);

  void begin(SeriesStart start) override { pipeline_.begin(std::move(start)); }
  void submit(Frame frame) override { pipeline_.submit(std::move(frame)); }
  void lose(const LostFrame& frame) override { pipeline_.lose(frame); }
  void skip(std::uint64_t count) override;
  void reject_in_series(const Misfit& image) override;
  void reject_stray(const Misfit& image) override { log_rejection(image); }
  void end(Ending ending) override { pipeline_.end(std::move(ending)); }

 protected:
  [[nodiscard]] Pipeline& pipeline() const { return pipeline_; }

 private:
  void log_rejection(const Misfit& image);

  Pipeline& pipeline_;
  Engine& engine_;
  log::Throttle rejection_log_;
  log::Throttle gap_log_;
};

/// Turns a wire or files into series. The service takes a `LiveSource`, and `reduce` takes `FileSource`s.
class Source {
 public:
  virtual ~Source() = default;

  /// Whether it may wait while the buffer is full. Otherwise frames are dropped then, and counted.
  [[nodiscard]] virtual bool can_be_held_back() const = 0;
  /// Once only. Returns when it has no more frames, or soon after a stop, and leaves no series open.
  virtual void run(SourceOutput& output, const std::stop_token& stop) = 0;

  [[nodiscard]] Overload overload() const { return can_be_held_back() ? Overload::hold : Overload::shed; }
};

}  // namespace ringstream
