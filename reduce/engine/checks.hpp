#pragma once

#include "reduce/engine/engine.hpp"

namespace ringstream {

// What every engine refuses, with an `InputError`.

/// Parts whose sizes do not fit each other, and extrema of a non-linear integration.
void check_plan(const Plan& plan);
/// A frame without pixels, or with too many.
void check_shape(Shape shape);
/// Frames of another shape than the plan's, or of a type that cannot be reduced.
void check_frames(const Plan& plan, const FrameFormat& format);

/// Of the arguments of `Worker::carry_flags`, on an engine that computes in `memory`.
void check_carrying(const Batch& raw, const Buffer& dense, DataType type, Memory memory);

}  // namespace ringstream
