#include "products/steps/finishing.hpp"

namespace ringstream {

Finishing Finishing::read(ProductSettings& settings, bool has_radial_axis) {
  Finishing finishing{.sum_frames = read_sum_frames(settings)};
  if (has_radial_axis) finishing.background = Background::read(settings);
  if (finishing.sum_frames || (finishing.background && finishing.background->sums_series())) {
    finishing.choice = FrameChoice::read(settings, finishing.sum_frames.value_or(0));
  }
  // The lists are of the sample's frames, not of a background's raw frames.
  if (finishing.choice && settings.request.inputs.measuring) finishing.choice->frames = finishing.choice->skipped = {};
  return finishing;
}

void Finishing::compile(const NormalizedFrames& frames, const Reduction& reduction, GraphBuilder& graph,
                        CompiledProduct& compiled) const {
  const BackgroundSteps less =
      background ? background->compile(frames.radial.value(), reduction, graph) : BackgroundSteps();
  // A background is subtracted once, from the sum, so that its error does not shrink.
  const auto add_sum = [add_summands = frames.add_summands, less](GraphBuilder& builder,
                                                                  const std::vector<StepMaker>& sum) {
    const NodeId summands = less.before_sum(builder, add_summands(builder));
    return less.subtract(builder, builder.add_steps_apart(summands, sum));
  };
  compiled.description.row_per_frame = !sum_frames;
  if (sum_frames) {
    compiled.node = add_sum(graph, summing_steps(choice, *sum_frames, reduction.output_name()));
  } else {
    compiled.add_sum = add_sum;
    compiled.node = less.subtract(graph, frames.add_results(graph));
  }
  less.tell_what_was_used(graph, compiled.node);
  if (less.keep_series) {
    // The sum of the series has told already which frames are left out.
    const std::string name = sum_frames == 0 ? "" : reduction.output_name() + " as a background";
    const std::vector<StepMaker> sum = summing_steps(choice, 0, name);
    less.keep_series(graph, graph.add_steps_apart(frames.add_summands(graph), sum));
  }
}

void Finishing::check(const ReductionRequest& request) const {
  if (background) background->check(request);
}

}  // namespace ringstream
