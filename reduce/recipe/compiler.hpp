#pragma once

#include <optional>
#include <string>
#include <vector>

#include "reduce/recipe/output.hpp"
#include "reduce/recipe/pixel_tables.hpp"

namespace ringstream {

/// What the engine computes from one channel, apart from the mask.
struct ChannelWork {
  std::string channel;
  std::vector<Integration> integrations;
  std::optional<double> statistics_cut;
};

struct CompiledReductions {
  std::vector<ChannelWork> channels;
  /// Both in the request's order. They point into the request.
  std::vector<Output> outputs;
  std::vector<OutputDescription> descriptions;
  std::vector<std::string> warnings;
};

/// Reductions that need the same integration share it. Throws `InputError`, naming the reduction.
CompiledReductions compile_reductions(const ReductionRequest& request, std::optional<double> wavelength,
                                      PixelTableBuilder& tables);

/// Whether both give the same numbers, whichever optional arrays they return.
bool same_arithmetic(const Integration& a, const Integration& b);

}  // namespace ringstream
