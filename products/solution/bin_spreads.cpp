#include "products/solution/bin_spreads.hpp"

#include <algorithm>

#include "products/saved/saved_product.hpp"

namespace ringstream::solution {
namespace {

std::shared_ptr<const BinWeights> moments_in_bins_of(const Reduction& source, GraphBuilder& graph) {
  if (const auto* saved = dynamic_cast<const SavedProduct*>(source.product.get())) return saved->weights_with_moments();
  const std::optional<ResultPlace>& place = graph.products.at(source.name).place;
  if (!place || !graph.tables.geometry()) return nullptr;
  const Plan& plan = graph.channels[place->plan].plan;
  BinWeights bins = sums_of_bins(plan, place->integration);
  add_moments_of_q(plan, place->integration, graph.tables.map().centres("q_nm^-1"), bins);
  return std::make_shared<const BinWeights>(std::move(bins));
}

}  // namespace

std::vector<BinSpread> spreads_of_bins(const Reduction& reader, GraphBuilder& graph) {
  if (graph.request.motion || !graph.wavelength) return {};
  const Reduction* source = &reader;
  while (!source->needs.pixels && !source->needs.products.empty()) {
    source = &*std::ranges::find(graph.request.reductions, source->needs.products.front(), &Reduction::name);
    if (source->is_operator()) return {};
  }
  if (nlohmann::json::parse(source->settings_json).value("filter", "") == "median") return {};
  const std::shared_ptr<const BinWeights> bins = moments_in_bins_of(*source, graph);
  if (!bins) return {};
  std::vector<BinSpread> spreads(bins->q_squares.size());
  for (std::size_t bin = 0; bin < spreads.size(); ++bin) {
    if (bins->weight[bin] == 0) continue;
    const double square = bins->q_squares[bin] / bins->weight[bin];
    spreads[bin] = {square, bins->q_fourths[bin] / bins->weight[bin] - square * square};
  }
  return spreads;
}

}  // namespace ringstream::solution
