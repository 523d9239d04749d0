#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "products/rows.hpp"

namespace ringstream {

/// The `OperatorSpec::input` that means the decoded frames.
inline constexpr std::string_view frames_input = "frames";

/// A step of the user's own.
struct OperatorSpec {
  std::string name;
  /// `frames_input`, or the name of a reduction or of an earlier operator.
  std::string input{frames_input};
  /// Its first array is reduced in place of the frames.
  bool integrate = false;
  bool publish = true;
  /// How long a batch waits for one call.
  std::chrono::duration<double> timeout{1};
  /// For so long after its first batch it is not late, since its first calls may compile kernels.
  std::chrono::duration<double> warm_up{};
};

/// Arrays about those frames of a batch that could be decoded.
struct OperatorData {
  /// The place in the batch of each row.
  std::vector<std::size_t> rows;
  /// Of every frame of the batch, if the arrays derive from its pixels.
  std::vector<ChunkFault> faults;
  std::vector<Array> arrays;
};

/// One batch for one operator. It owns all that it needs, since the pipeline may go on without it.
struct OperatorJob {
  RunId id;
  /// The whole batch.
  std::vector<FrameInfo> frames;
  /// Of a frame, if the input comes from the pixels.
  Shape shape;
  std::optional<std::uint32_t> saturation;
  /// If it has chunks, they are the input.
  CompressedFrames compressed;
  OperatorData input;
  /// Empty if the operator had nothing to say. The rows are the input's.
  std::vector<Array> output;
  /// The output in host memory, if it is to be published.
  std::vector<Array> published;
};

/// Gives the job a copy of its input in `memory`, which the operator may overwrite. Axes stay on the host.
void load_input(OperatorJob& job, Worker& worker, Memory memory);

/// Throws `InputError` if the arrays do not fit the batch.
void store_output(OperatorJob& job, const OperatorSpec& spec, std::vector<Array> arrays, Worker& worker);

}  // namespace ringstream
