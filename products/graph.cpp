#include "products/graph.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/errors.hpp"
#include "products/product.hpp"

namespace ringstream {
namespace {

class StatelessStep final : public Step {
 public:
  explicit StatelessStep(std::function<Rows(const Rows&)> step) : step_(std::move(step)) {}
  Rows add(const Rows& input) override { return step_(input); }

 private:
  std::function<Rows(const Rows&)> step_;
};

bool same_statistic(const Statistic& a, const Statistic& b) {
  if (a.index() != b.index()) return false;
  if (const auto* clip = std::get_if<SigmaClip>(&a)) {
    const auto& other = std::get<SigmaClip>(b);
    return clip->threshold == other.threshold && clip->iterations == other.iterations;
  }
  if (const auto* quantiles = std::get_if<Quantiles>(&a)) {
    const auto& other = std::get<Quantiles>(b);
    return quantiles->low == other.low && quantiles->high == other.high;
  }
  return true;
}

const Reduction& input_of(const Reduction& reader, const std::string& name, const ReductionRequest& request) {
  const auto found = std::ranges::find(request.reductions, name, &Reduction::name);
  if (found != request.reductions.end()) return *found;
  std::vector<std::string_view> others;
  for (const Reduction& other : request.reductions) {
    if (&other != &reader) others.push_back(other.name);
  }
  const std::string expected = others.empty() ? "another reduction" : fmt::format("one of {}", fmt::join(others, ", "));
  throw SettingError(
      fmt::format("reductions.{}.input", reader.name),
      fmt::format("reduction '{}': its input '{}' does not exist; expected {}", reader.name, name, expected));
}

}  // namespace

bool SeriesWarnings::is_first(const std::string& kind) {
  const std::scoped_lock lock(mutex_);
  return given_.insert(kind).second;
}

StepMaker stateless_step(std::function<Rows(const Rows&)> step) {
  return [step = std::move(step)](SeriesWarnings& /*warnings*/) { return std::make_unique<StatelessStep>(step); };
}

NodeId Graph::add_source(RowSource source) {
  nodes.push_back({.source = std::move(source)});
  return nodes.size() - 1;
}

NodeId Graph::add_step(NodeId input, StepMaker make_step, Pace pace) {
  nodes.push_back({.input = input, .make_step = std::move(make_step), .pace = std::max(pace, nodes[input].pace)});
  return nodes.size() - 1;
}

NodeId Graph::node_of(std::string_view product) const {
  const auto found = std::ranges::find(nodes, product, &Node::product);
  if (found == nodes.end()) throw Error("there is no product '{}'", product);
  return static_cast<NodeId>(found - nodes.begin());
}

std::vector<std::unique_ptr<Step>> Graph::start_series(SeriesWarnings& warnings) const {
  std::vector<std::unique_ptr<Step>> steps;
  steps.reserve(nodes.size());
  for (const Node& node : nodes) steps.push_back(node.source ? nullptr : node.make_step(warnings));
  return steps;
}

std::vector<Patterns> Graph::finish_series(std::span<const std::unique_ptr<Step>> steps, const EngineRows& last) const {
  std::vector<Patterns> published;
  std::vector<std::vector<Rows>> made(nodes.size());
  for (NodeId id = 0; id < nodes.size(); ++id) {
    const Node& node = nodes[id];
    const auto keep = [&](Rows rows) {
      if (publishes(id, rows)) published.push_back(rows.patterns(node.product));
      if (rows.size() > 0) made[id].push_back(std::move(rows));
    };
    if (node.source) {
      if (last.size() > 0) keep(node.source(last));
      continue;
    }
    for (const Rows& input : made[node.input]) keep(steps[id]->add(input));
    keep(steps[id]->finish());
  }
  return published;
}

void GraphBuilder::add_product(const Reduction& reduction) {
  CompiledProduct compiled;
  try {
    compiled = reduction.product->compile(reduction, *this);
  } catch (const SettingError& error) {
    throw SettingError(error.field(), fmt::format("reduction '{}': {}", reduction.name, error.what()));
  } catch (const InputError& error) {
    throw InputError("reduction '{}': {}", reduction.name, error.what());
  }
  nodes[compiled.node].product = compiled.description.name = reduction.name;
  compiled.description.settings_json = reduction.settings_json;
  compiled.description.layout = layout(compiled.node).patterns(reduction.name);
  if (compiled.place) compiled.description.integration = compiled.place->integration;
  products_.emplace(reduction.name, std::move(compiled));
}

Rows GraphBuilder::layout(NodeId node) const {
  std::vector<NodeId> steps;
  for (; !nodes[node].source; node = nodes[node].input) steps.insert(steps.begin(), node);
  Rows rows = nodes[node].source(EngineRows());
  SeriesWarnings unheard;
  for (const NodeId step : steps) rows = nodes[step].make_step(unheard)->add(rows);
  return rows;
}

std::size_t GraphBuilder::plan_of(const Reduction& reduction) const {
  const auto found = std::ranges::find(channels, reduction.channel, &ChannelWork::channel);
  return static_cast<std::size_t>(found - channels.begin());
}

ResultPlace GraphBuilder::integrate(std::size_t plan, const Integration& wanted) {
  std::vector<Integration>& all = channels[plan].plan.integrations;
  const auto found = std::ranges::find_if(all, [&](const Integration& one) { return same_arithmetic(one, wanted); });
  const auto index = static_cast<std::size_t>(found - all.begin());
  if (index == all.size()) all.push_back(wanted);
  all[index].sums |= wanted.sums;
  all[index].extrema |= wanted.extrema;
  return {.plan = plan, .integration = index, .bins = wanted.matrix->bins};
}

std::vector<const Reduction*> in_order_of_inputs(const ReductionRequest& request) {
  std::vector<const Reduction*> order;
  std::set<const Reduction*> placed;
  for (const Reduction& first : request.reductions) {
    // Each of these waits for the next.
    std::vector<const Reduction*> waiting{&first};
    while (!waiting.empty()) {
      const Reduction& reader = *waiting.back();
      const auto is_placed = [&](const std::string& name) { return placed.contains(&input_of(reader, name, request)); };
      const auto lacking = std::ranges::find_if_not(reader.needs.products, is_placed);
      if (lacking == reader.needs.products.end()) {
        if (placed.insert(&reader).second) order.push_back(&reader);
        waiting.pop_back();
      } else if (std::ranges::find(waiting, *lacking, &Reduction::name) == waiting.end()) {
        waiting.push_back(&input_of(reader, *lacking, request));
      } else {
        throw SettingError(
            fmt::format("reductions.{}.input", reader.name),
            fmt::format("reduction '{0}': its input '{1}' is itself made from '{0}'", reader.name, *lacking));
      }
    }
  }
  return order;
}

bool same_arithmetic(const Integration& a, const Integration& b) {
  return a.matrix == b.matrix && a.normalization == b.normalization && a.dark == b.dark && a.errors == b.errors &&
         same_statistic(a.statistic, b.statistic);
}

}  // namespace ringstream
