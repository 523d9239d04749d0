#include "server/answer_counter.hpp"

#include <algorithm>

namespace ringstream {

AnswerCounter::AnswerCounter(prometheus::Registry& registry)
    : tried_(prometheus::BuildCounter()
                 .Name("ringstream_answers_total")
                 .Help("Fits, strains, lattices and radii of gyration that a reduction has looked for.")
                 .Register(registry)),
      failed_(prometheus::BuildCounter()
                  .Name("ringstream_answers_failed_total")
                  .Help("Those that it did not find.")
                  .Register(registry)) {}

void AnswerCounter::add(std::span<const FrameInfo> /*frames*/, std::span<const Patterns> patterns) {
  for (const Patterns& result : patterns) {
    // A strain has only the first, and a Guinier fit only the second.
    const Array* const converged = find_array(result, "converged");
    const Array* const flags = converged != nullptr ? converged : find_array(result, "failure");
    if (flags == nullptr || flags->type != DataType::uint8) continue;
    const auto values = flags->data.as<const std::uint8_t>();
    const auto zeros = static_cast<std::size_t>(std::ranges::count(values, 0));
    const prometheus::Labels labels{{"reduction", result.name}};
    tried_.Add(labels).Increment(static_cast<double>(values.size()));
    failed_.Add(labels).Increment(static_cast<double>(converged != nullptr ? zeros : values.size() - zeros));
  }
}

}  // namespace ringstream
