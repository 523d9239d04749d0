#include "server/live/still_pattern.hpp"

#include <algorithm>

#include "core/errors.hpp"
#include "products/graph.hpp"
#include "products/pose_plans.hpp"
#include "products/products.hpp"
#include "reduce/engine/valid_values.hpp"
#include "reduce/recipe/header_checks.hpp"
#include "reduce/recipe/mask_fit.hpp"

namespace ringstream::live {
namespace {

/// The reduction, and then all that it is made from.
std::vector<Reduction> reductions_behind(const ReductionRequest& request, const std::string& output) {
  std::vector<Reduction> needed;
  for (const Reduction& reduction : request.reductions) {
    if (!reduction.is_share && reduction.output_name() == output) needed.push_back(reduction);
  }
  if (needed.empty()) throw InputError("there is no result '{}' of this detector", output);
  for (std::size_t next = 0; next < needed.size(); ++next) {
    if (needed[next].is_operator()) throw InputError("'{}' comes from an operator, which sees only new frames", output);
    for (const Reduction& input : request.reductions) {
      const bool is_read = std::ranges::count(needed[next].needs.products, input.name) > 0;
      if (is_read && std::ranges::count(needed, input.name, &Reduction::name) == 0) needed.push_back(input);
    }
  }
  return needed;
}

/// As the pipeline joined them to the frame, or else to the newest one.
FrameInfo values_of_still(const Picture& frame, const Results& results, const std::string& output) {
  FrameInfo info{.number = frame.number};
  const auto take = [&](const NewestRow& row) {
    constexpr std::string_view prefix = "value_";
    for (const Array& array : row.patterns.arrays) {
      if (array.type != DataType::float64 || array.data.empty()) continue;
      const double number = array.data.as<const double>().front();
      if (array.name == "exposure") info.exposure = number;
      if (array.name.starts_with(prefix)) info.values[array.name.substr(prefix.size())] = number;
    }
  };
  std::uint64_t version = 0;
  if (const std::optional<NewestRow> newest = results.newest(output, version)) take(*newest);
  results.read_rows(output, {.run = frame.run.run, .first = frame.number, .last = frame.number}, take);
  for (const auto& [name, number] : frame.values) info.values[name] = number;
  return info;
}

/// Empty if the recipe's own hold.
std::vector<ChannelPlan> plans_at_still_pose(const Recipe& recipe, Shape shape, FrameInfo& info, ThreadPool& pool) {
  const Provenance& used = recipe.provenance();
  if (!used.motion) return {};
  const std::variant<Pose, std::string> pose = SeriesPoses(*used.motion, *used.geometry, shape).locate(info.values);
  if (const auto* cause = std::get_if<std::string>(&pose)) throw InputError("the frame has no pose: {}", *cause);
  return used.motion->has_plan_for_each_pose() ? compile_plans_at(recipe, std::get<Pose>(pose), pool)
                                               : std::vector<ChannelPlan>();
}

/// Runs that product's steps alone, since the others may be slow or call operators.
StillPattern finish_still(const Graph& graph, const std::string& output, const EngineRows& reduced) {
  std::vector<const Node*> chain{&*std::ranges::find(graph.nodes, output, &Node::product)};
  while (!chain.back()->source) chain.push_back(&graph.nodes[chain.back()->input]);
  StillPattern still;
  Rows rows = chain.back()->source(reduced);
  SeriesContext series;
  for (auto node = chain.rbegin() + 1; node != chain.rend() && rows.size() > 0; ++node) {
    // Only the pipeline remembers the series before.
    if ((*node)->layout.find("background_series") != nullptr) {
      still.lacks.emplace_back("the background");
      break;
    }
    const std::unique_ptr<Step> step = (*node)->make_step(series);
    rows = step->add(rows);
    if (rows.size() == 0) rows = step->finish();
  }
  if (rows.size() == 0) throw InputError("'{}' leaves this frame out", output);
  still.patterns = rows.patterns(output);
  return still;
}

}  // namespace

Buffer decode_picture(const Picture& picture) {
  const DenseFrames dense = make_cpu_engine(1)->make_worker()->decompress(picture.batch, Memory::host);
  if (const ChunkFault fault = dense.faults.front(); fault != ChunkFault::none) {
    throw InputError("frame {} cannot be read: {}", picture.number, describe(fault));
  }
  return dense.pixels;
}

Mask upright_mask(const ReductionRequest& request, Shape frame) {
  if (!request.mask) return Mask(frame);
  if (request.mask.image->shape != frame) {
    throw InputError("{} has {} but the frame has {}; clear it first", request.mask.origin,
                     to_string(request.mask.image->shape), to_string(frame));
  }
  return upside_down_if(request.flip_rows, *request.mask.image);
}

StillPattern reduce_still(const Picture& frame, const Reducing& now, const std::string& output, const Mask& mask) {
  const FrameFormat format{.shape = frame.batch.format.shape, .type = frame.batch.format.type, .codec = Codec::raw};
  std::vector<Reduction> needed = reductions_behind(now.request, output);
  const auto reads_pixels = [](const Reduction& one) { return one.needs.pixels; };
  if (std::ranges::none_of(needed, reads_pixels)) throw InputError("'{}' is not made from pixels", output);
  const Reduction first = *std::ranges::find_if(needed, reads_pixels);
  const auto channel_of = [&channels = frame.header->channels](const Reduction& one) {
    return one.channel.empty() && !channels.empty() ? channels.front().name : one.channel;
  };
  if (channel_of(first) != channel_of(*std::ranges::find_if(now.request.reductions, reads_pixels))) {
    throw InputError("'{}' is of another channel than the detector's picture", output);
  }

  // The other cores are left to the frames that arrive meanwhile.
  const std::size_t threads = (available_cores() + 1) / 2;
  ThreadPool pool(threads);
  const Buffer pixels = decode_picture(frame);
  const Mask in_force = upright_mask(now.request, format.shape);
  std::shared_ptr<const Recipe> recipe = now.recipe;
  if (recipe && recipe->serves(*frame.header, format.shape) &&
      std::ranges::equal(in_force.values, mask.values, std::less_equal{})) {
    for (std::size_t pixel = 0; pixel < mask.values.size(); ++pixel) {
      if (mask.values[pixel] > in_force.values[pixel]) set_flag(pixels.data(), pixel, format.type);
    }
  } else {
    auto request = std::make_shared<ReductionRequest>(now.request);
    request->reductions = std::move(needed);
    if (mask != in_force) request->mask.image = std::make_shared<const Mask>(upside_down_if(request->flip_rows, mask));
    recipe = compile_recipe(request, *frame.header, format.shape, pool);
  }

  FrameInfo info = values_of_still(frame, now.results, first.output_name());
  const std::vector<ChannelPlan> posed = plans_at_still_pose(*recipe, format.shape, info, pool);
  const bool is_prepared = now.engine && recipe == now.recipe && posed.empty();
  const std::unique_ptr<Worker> worker = (is_prepared ? now.engine : make_cpu_engine(threads))->make_worker();
  Batch batch{.format = format,
              .saturation = frame.header->saturation,
              .chunks = {pixels.bytes()},
              .meaning = pixel_meaning(now.request, *frame.header)};
  apply_count_limits(now.request, batch);
  BatchOutcome outcome;
  for (const ChannelPlan& plan : posed.empty() ? recipe->plans() : std::span(posed)) {
    outcome.results.push_back(worker->reduce(plan.plan, batch, Memory::host));
    if (const ChunkFault fault = outcome.results.back().faults.front(); fault != ChunkFault::none) {
      throw InputError("frame {} cannot be reduced: {}", frame.number, describe(fault));
    }
  }
  StillPattern still = finish_still(recipe->graph(), output, EngineRows({&info, 1}, outcome));
  const auto corrects = [](const Reduction& one) { return one.needs.wait_before_engine.count() > 0; };
  if (std::ranges::any_of(now.request.reductions, corrects)) still.lacks.emplace_back("the operator's correction");
  return still;
}

}  // namespace ringstream::live
