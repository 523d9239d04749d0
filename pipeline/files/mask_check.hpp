#pragma once

#include "pipeline/files/chunk_reader.hpp"
#include "reduce/recipe/request.hpp"

namespace ringstream::files {

/// Throws `InputError` if the user's mask fits the detector's own mask, or the pixels that are flagged in the first
/// frame, only upside down. It decodes that frame, which is all that tells a Pilatus's bad pixels.
void require_upright_mask(const FrameFile& file, FrameRange range, const ReductionRequest& request);

}  // namespace ringstream::files
