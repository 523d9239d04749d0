#include <algorithm>
#include <map>

#include "core/errors.hpp"
#include "pipeline/operators/operators.hpp"
#include "products/settings/values.hpp"
#include "reduce/recipe/request.hpp"

namespace ringstream {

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
