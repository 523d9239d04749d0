#pragma once

#include <optional>
#include <variant>

#include "pipeline/operators/operators.hpp"
#include "pipeline/pipeline.hpp"

namespace ringstream::stages {

/// Frames with consecutive numbers that were lost before they entered the buffer.
struct LostRun {
  LostFrame first;
  std::uint64_t count = 1;
};

/// Rejected images that have no place among the frames.
struct Unplaced {
  std::uint64_t count = 1;
};

using NewRequest = StagedRequest;

/// What waits for a worker.
using Entry = std::variant<SeriesStart, Frame, LostRun, Unplaced, Ending, NewRequest>;

/// Why a whole batch is not reduced.
struct Refusal {
  LostFrame::Kind kind = LostFrame::Kind::rejected;
  std::string_view reason;
  std::string detail;
};

struct ReducedBatch {
  std::vector<FrameInfo> frames;
  std::vector<Arrival> arrivals;
  std::shared_ptr<const Recipe> recipe;
  std::uint64_t config = 0;
  Doubts doubts;
  std::optional<std::uint32_t> saturation;
  BatchOutcome outcome;
  /// Instead of an outcome.
  std::optional<Refusal> refusal;
};

/// A series that was reached too late in a shutdown for any of its frames to be reduced.
struct OverdueStart {
  SeriesStart start;
};

/// What waits for the sinks.
using Job = std::variant<SeriesStart, OverdueStart, ReducedBatch, LostRun, Unplaced, Ending, NewRequest>;

}  // namespace ringstream::stages
