#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "products/rows.hpp"
#include "reduce/recipe/pixel_tables.hpp"

namespace ringstream {

/// One node's work during one series. It is given rows in the order of their frames, by one thread at a time.
class Step {
 public:
  virtual ~Step() = default;

  /// May return no rows. Given none, it returns its arrays without rows: that is how a product declares them.
  virtual Rows add(const Rows& input) = 0;
  /// What it has held back until the end of the series.
  virtual Rows finish() { return {}; }
  /// Where it is behind, batches like this one are joined for it, up to so many rows.
  [[nodiscard]] virtual std::size_t most_joined_rows(const Rows& /*first*/) const { return 0; }
};

/// Lets the steps of one series give each kind of warning once. Thread-safe.
class SeriesWarnings {
 public:
  bool is_first(const std::string& kind);

 private:
  std::mutex mutex_;
  std::set<std::string> given_;
};

using StepMaker = std::function<std::unique_ptr<Step>(SeriesWarnings& warnings)>;
/// Picks a node's rows out of the engine's results.
using RowSource = std::function<Rows(const EngineRows& batch)>;
/// A place in `Graph::nodes`.
using NodeId = std::size_t;

/// For a step that keeps nothing from one batch to the next.
StepMaker stateless_step(std::function<Rows(const Rows& input)> step);

enum class Pace : std::uint8_t {
  with_frames,  ///< One pass over its input. Its rows are delivered together with their frames.
  apart,        ///< It runs on another thread, so that only what reads it waits for it.
};

struct Node {
  /// The product whose last step this is; empty for the steps before.
  std::string product;
  /// Either this,
  RowSource source;
  /// or these two.
  NodeId input = 0;
  StepMaker make_step;
  Pace pace = Pace::with_frames;
};

/// The steps of all products. Each node comes after its input.
struct Graph {
  std::vector<Node> nodes;

  NodeId add_source(RowSource source);
  /// A step that reads one which runs apart does so too.
  NodeId add_step(NodeId input, StepMaker make_step, Pace pace);
  /// Throws `Error` if there is none.
  [[nodiscard]] NodeId node_of(std::string_view product) const;
  /// A step for each node; null for a source.
  [[nodiscard]] std::vector<std::unique_ptr<Step>> start_series(SeriesWarnings& warnings) const;
  /// Takes a last batch, which may be empty, and the end of the series through those steps, on the caller's thread.
  [[nodiscard]] std::vector<Patterns> finish_series(std::span<const std::unique_ptr<Step>> steps,
                                                    const EngineRows& last) const;
  /// Whether these rows of that node go to the sinks.
  [[nodiscard]] bool publishes(NodeId node, const Rows& rows) const {
    return !nodes[node].product.empty() && rows.size() > 0 && !rows.results.empty();
  }
};

class GraphBuilder;

/// What a product tells the sinks, and the products that read it.
struct CompiledProduct {
  /// Its last step.
  NodeId node = 0;
  /// The builder fills in its name, settings and layout.
  OutputDescription description;
  /// Set if its frames can be summed. Adds a step that reads what a `FrameSum` takes, then whatever must follow a sum,
  /// and returns the last node.
  std::function<NodeId(GraphBuilder& graph, StepMaker sum)> add_sum;
  /// The integration that it comes from, if any.
  std::optional<ResultPlace> place;
};

/// Gathers what products ask of the engine into one plan for each channel, and their steps into one graph.
class GraphBuilder : public Graph {
 public:
  /// A plan that may still change.
  struct ChannelWork {
    std::string channel;
    Plan plan;
  };

  /// `channels` have their masks, and no integrations yet. The wavelength is in metres.
  GraphBuilder(std::vector<ChannelWork> work, std::optional<double> metres, PixelTableBuilder& pixel_tables)
      : channels(std::move(work)), wavelength(metres), tables(pixel_tables) {}

  /// Throws `InputError`, naming the reduction.
  void add_product(const Reduction& reduction);
  /// One that has been added.
  [[nodiscard]] const CompiledProduct& product(const std::string& name) const { return products_.at(name); }
  /// The node's arrays, without rows.
  [[nodiscard]] Rows layout(NodeId node) const;

  [[nodiscard]] std::size_t plan_of(const Reduction& reduction) const;
  /// Products that need the same integration share it.
  ResultPlace integrate(std::size_t plan, const Integration& wanted);

  std::vector<ChannelWork> channels;
  const std::optional<double> wavelength;
  PixelTableBuilder& tables;
  /// What a user should hear about each series.
  std::vector<std::string> warnings;
  /// What one product has found out that later ones may use, such as the unit of a file.
  std::map<std::string, std::string> findings;

 private:
  std::map<std::string, CompiledProduct> products_;
};

/// Each after the products that it reads. Throws `InputError` if one of those does not exist, or they form a circle.
std::vector<const Reduction*> in_order_of_inputs(const ReductionRequest& request);

/// Whether both give the same numbers, whichever optional arrays they return.
bool same_arithmetic(const Integration& a, const Integration& b);

}  // namespace ringstream
