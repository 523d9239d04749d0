#pragma once

// Reduces the frame that a page shows once more, outside the pipeline, and keeps nothing of it.

#include "reduce/recipe/request.hpp"
#include "server/live/picture.hpp"
#include "server/live/results.hpp"

namespace ringstream::live {

/// All its pixels, in the host's memory. Throws `InputError` if it is damaged.
Buffer decode_picture(const Picture& picture);

/// What reduces a detector's frames now.
struct Reducing {
  const ReductionRequest& request;
  /// May be null.
  std::shared_ptr<const Recipe> recipe;
  /// It has prepared the recipe's plans. Null if it has failed.
  std::shared_ptr<Engine> engine;
  /// They have the frame's beamline values.
  const Results& results;
};

struct StillPattern {
  Patterns patterns;
  /// The steps that a frame cannot take by itself, as "the background".
  std::vector<std::string> lacks;
};

/// The result `output` of the frame, with `mask` in place of the user's masks. Both are the way up that the frame is.
/// A mask that only adds to theirs keeps the present bins, and takes no new plan. Throws `InputError`.
StillPattern reduce_still(const Picture& frame, const Reducing& now, const std::string& output, const Mask& mask);

/// The user's masks together, the way up that the frame is. Throws `InputError` if they have another shape.
Mask upright_mask(const ReductionRequest& request, Shape frame);

}  // namespace ringstream::live
