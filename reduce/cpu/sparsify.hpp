#pragma once

#include "reduce/cpu/wave.hpp"
#include "reduce/engine/engine.hpp"

namespace ringstream::cpu {

/// `Worker::sparsify`. Keeps its working memory from call to call.
class Sparsifier {
 public:
  SparseFrames run(const Plan& plan, const Batch& batch, double cut, Wave& wave, Resources& resources);

  /// What one stripe of one frame holds.
  struct Part {
    std::vector<std::uint32_t> indices;
    std::vector<std::byte> values;
  };

 private:
  /// [frame, stripe]
  std::vector<Part> parts_;
};

}  // namespace ringstream::cpu
