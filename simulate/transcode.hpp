#pragma once

#include "simulate/simulated_detector.hpp"

namespace ringstream {

/// Adds a channel to `image` in the given codec, sharing `chunk` if it has that already.
/// Throws `InputError` if it has to be decoded and cannot be.
void add_transcoded(OutgoingImage& image, std::string channel, FrameFormat format, Buffer chunk, Codec codec);

}  // namespace ringstream
