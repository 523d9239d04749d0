#include <algorithm>
#include <map>

#include "core/errors.hpp"
#include "pipeline/operators/operator_graph.hpp"
#include "pipeline/settings/reduction_values.hpp"
#include "reduce/recipe/request.hpp"

namespace ringstream {
namespace {

/// Operators run on batches in any order, before beamline values have been joined.
void check_readable_by_operator(const Reduction& reduction, const OperatorSpec& reader) {
  const auto* binned = std::get_if<BinnedRequest>(&reduction.what);
  if (binned == nullptr || (!binned->sum_frames && binned->normalize_by.monitor.empty())) return;
  throw InputError("operator {} cannot read '{}', which is {} only after operators have run; read a reduction without",
                   reader.name, reduction.name, binned->sum_frames ? "summed over frames" : "divided by its monitor");
}

}  // namespace

void check_operators(std::span<const OperatorSpec> specs, const ReductionRequest& request) {
  // For each name so far, whether it is known before the integration.
  std::map<std::string, bool> early{{std::string(frames_input), true}};
  for (const Reduction& reduction : request.reductions) early.emplace(reduction.name, false);

  for (const OperatorSpec& spec : specs) {
    check_output_name(spec.name, "an operator's name");
    const auto input = early.find(spec.input);
    if (input == early.end()) {
      std::string names;
      for (const auto& known : early) names += (names.empty() ? "" : ", ") + known.first;
      throw InputError("operator {} reads '{}'; expected one of {}", spec.name, spec.input, names);
    }
    const auto reduction = std::ranges::find(request.reductions, spec.input, &Reduction::name);
    if (spec.input != frames_input && reduction != request.reductions.end()) {
      check_readable_by_operator(*reduction, spec);
    }
    if (spec.integrate && !input->second) {
      throw InputError("operator {} cannot be integrated, since its input '{}' comes from the integration", spec.name,
                       spec.input);
    }
    if (!(spec.timeout.count() > 0)) {
      throw InputError("operator {} has a timeout of {}; expected seconds above 0", spec.name, spec.timeout.count());
    }
    if (!early.emplace(spec.name, input->second).second) {
      throw InputError("the name '{}' is taken; give the operator another", spec.name);
    }
  }
  if (std::ranges::count_if(specs, &OperatorSpec::integrate) > 1) {
    throw InputError("only one operator can be integrated; chain the others before it");
  }
}

}  // namespace ringstream
