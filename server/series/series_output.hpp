#pragma once

#include <chrono>
#include <optional>
#include <string_view>

#include "pipeline/pipeline.hpp"

namespace ringstream {

/// An image as it came from one of the source's links.
struct IncomingImage {
  SeriesId series;
  std::size_t link = 0;
  /// Of its `info` only the number is known yet.
  Frame frame;
  std::optional<Ticks> start;
  std::optional<Ticks> exposure;
  /// Why it cannot be used, as a `LostFrame::reason`; empty if it can.
  std::string_view fault;
};

/// An image that has no place among a series' frames.
struct Misfit {
  std::string_view reason;
  std::uint64_t series = 0;
  /// Unknown if the message was too damaged.
  std::optional<std::uint64_t> frame;
};

/// What the series logic decides. Each image comes out once: by `submit`, `lose` or one of the rejections.
class SeriesOutput {
 public:
  virtual ~SeriesOutput() = default;

  /// Of Stream V1's clock, for a series whose start does not tell.
  [[nodiscard]] virtual double assumed_ticks_per_second() const { return SeriesHeader().ticks_per_second; }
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

}  // namespace ringstream
