#include "products/saved/saved_product.hpp"

#include <algorithm>

#include "products/saved/saved_keys.hpp"

namespace ringstream {
namespace {

/// Has `Finishing` put these steps where it would subtract.
class GivenLastSteps final : public Background {
 public:
  explicit GivenLastSteps(BackgroundSteps steps) : steps_(std::move(steps)) {}
  [[nodiscard]] BackgroundSteps compile(const Axis& /*axis*/, const Reduction& /*reduction*/,
                                        GraphBuilder& /*graph*/) const override {
    return steps_;
  }

 private:
  BackgroundSteps steps_;
};

BinParts unchanged_parts(const std::optional<Axis>& axis) {
  BinParts parts(axis ? axis->centres.size() : 1);
  for (std::uint32_t bin = 0; bin < parts.size(); ++bin) parts[bin] = {{bin, 1}};
  return parts;
}

NodeId add_rebinning(const std::shared_ptr<const Rebinning>& rebinning, GraphBuilder& graph, NodeId node) {
  if (!rebinning) return node;
  const auto step = [rebinning](const Rows& rows, SeriesContext& /*series*/) { return rebinning->rebinned(rows); };
  return graph.add_step(node, stateless_step(step), StepTiming::with_frames);
}

Rows without_sums(const Rows& input, SeriesContext& /*series*/) {
  Rows rows = input;
  std::erase_if(rows.results, [](const Array& array) { return array.name.starts_with("sum_"); });
  return rows;
}

Rows with_background_series(std::uint64_t number, const Rows& input, SeriesContext& /*series*/) {
  Rows rows = input;
  rows.results.push_back(frame_column("background_series", rows.size(), [&](std::size_t /*row*/) { return number; }));
  return rows;
}

}  // namespace

SavedProduct::SavedProduct(const ResultEntry& entry, const SavedBins& source, SavedFeed& feed,
                           const BinnedProduct& asked, const nlohmann::json& record, Changes changes)
    : source_(source),
      feed_(feed),
      asked_(asked),
      bins_(source, binning_in_axis_unit(asked.binning_, asked.window_unit_, source.wavelength), record, changes.crops),
      frames_(entry, source, feed,
              {.by = asked.normalize_by_,
               .record = record,
               .divides_anew = changes.has_new_monitor || !same_divisors(record, source.record),
               .needs_weights = record.contains("reject_outliers") && !source.is_sum(),
               .with_sigma = asked.errors_ != ErrorModel::none}),
      weight_factor_(record.value("normalization", 1.0) / source.record.value("normalization", 1.0)) {
  check_arrays();
  if (source.is_sum()) fit_sum_to_source(record, changes);
  prepare_rebinning();
}

void SavedProduct::check_arrays() const {
  const std::string& name = source_.output.description.name;
  if (asked_.errors_ != ErrorModel::none && !source_.has("sigma"))
    throw InputError("'{}' was saved without errors", name);
  if (asked_.sums_ && !source_.has("sum_signal")) {
    throw InputError("'{}' was saved without sums, and only the frames can give those", name);
  }
}

void SavedProduct::fit_sum_to_source(const nlohmann::json& record, Changes changes) {
  const std::string& name = source_.output.description.name;
  Finishing& finishing = asked_.finishing_;
  const auto refuse = [&](std::string_view what) {
    throw InputError("{} takes a row for each frame, and '{}' has only sums", what, name);
  };
  nlohmann::json alike = record;
  alike["sum_frames"] = source_.record.value("sum_frames", nlohmann::json());
  if (!finishing.sum_frames) refuse("it");
  if (changes.cuts_frames) refuse("a range of frames");
  if (changes.has_new_values) refuse("a value that is given anew");
  if (const std::optional<std::string> key = differing_key(alike, source_.record, SavedKey::sum))
    refuse("another " + *key);
  finishing.choice.reset();
  const nlohmann::json& period = alike["sum_frames"];
  if (period == record.at("sum_frames")) {
    finishing.sum_frames.reset();
  } else if (!period.is_number_unsigned() || period == 0 || *finishing.sum_frames % period.get<std::uint64_t>() != 0) {
    throw InputError("the rows of '{}' have sum_frames = {}, and can only be joined whole", name, period.dump());
  }
}

void SavedProduct::prepare_rebinning() {
  const std::string& name = source_.output.description.name;
  std::shared_ptr<const BinWeights> weights = source_.stored_weights();
  const bool rebins = bins_.around || bins_.along;
  if (rebins && source_.has_own_axes) {
    throw InputError("each frame of '{}' has a radial axis of its own, so it cannot be rebinned", name);
  }
  const auto joins = [](const std::optional<BinParts>& parts) { return parts && !only_picks_bins(*parts); };
  const bool with_sigma = asked_.errors_ != ErrorModel::none;
  if (joins(bins_.around) || joins(bins_.along)) {
    if (source_.was_aligned && with_sigma) {
      throw InputError("the frames in '{}' had axes of their own, so the errors of joined bins are not known", name);
    }
    const bool is_known_by_rows = source_.moves && source_.has("sum_normalization") &&
                                  (!with_sigma || source_.record.value("split", "") == "none");
    if (!weights && source_.moves && !is_known_by_rows) {
      throw InputError(
          "the detector moved, so '{}' can be rebinned only if it was saved with sums = true, and with "
          "split = none or without errors; reduce the frames again",
          name);
    }
    if (!weights) {
      weights =
          source_.moves
              ? std::make_shared<const BinWeights>(BinWeights{.variance = std::vector<double>(source_.count(), 1)})
              : source_.weights();
    }
  }
  JoinedBins joined = join_bins(weights ? *weights : BinWeights{.variance = std::vector<double>(source_.count(), 1)});
  around_ = std::move(joined.around);
  along_ = std::move(joined.along);
  if (weights) weights_ = std::move(joined.weights);
}

SavedProduct::JoinedBins SavedProduct::join_bins(BinWeights weights) const {
  for (std::vector<double>* sums : {&weights.weight, &weights.q_squares, &weights.q_fourths}) {
    for (double& sum : *sums) sum *= weight_factor_;
  }
  JoinedBins joined{.weights = std::make_shared<const BinWeights>(std::move(weights))};
  const auto join = [&](const BinParts& slices, const BinParts& radial, const Binning& axes) {
    OutputDescription unused;
    const auto rebinning = std::make_shared<const Rebinning>(
        parts_of_grid(slices, radial, unchanged_parts(source_.radial).size()), *joined.weights,
        axes_of_binning(axes, asked_.binning_.kind == BinningRequest::Kind::map, unused));
    joined.weights = rebinning->weights();
    return rebinning;
  };
  if (bins_.around) {
    joined.around = join(*bins_.around, unchanged_parts(source_.radial),
                         {.radial = source_.radial, .azimuthal = bins_.bins.azimuthal});
  }
  if (bins_.along) joined.along = join(unchanged_parts(bins_.bins.azimuthal), *bins_.along, bins_.bins);
  return joined;
}

std::shared_ptr<const BinWeights> SavedProduct::weights_with_moments() const {
  const std::shared_ptr<const BinWeights> saved = source_.weights_with_moments();
  return saved ? join_bins(*saved).weights : nullptr;
}

void SavedProduct::keep_background(std::shared_ptr<const Background> background, bool by_slices,
                                   std::optional<std::uint64_t> series) {
  background_series_ = series;
  asked_.finishing_.background = std::move(background);
  background_has_old_slices_ = by_slices;
}

BackgroundSteps SavedProduct::last_steps(const Reduction& reduction, GraphBuilder& graph) const {
  // Subtracted from bins that are joined later, one error of the background would count as several independent ones.
  // So that is done only with a curve as fine as those bins, which joining then smooths as it does the sample.
  const std::shared_ptr<const Background>& background = asked_.finishing_.background;
  const bool is_fine =
      background && (background_has_old_slices_ || background->points() >= source_.radial.value().centres.size());
  BackgroundSteps steps;
  if (background) steps = background->compile((is_fine ? source_.radial : bins_.bins.radial).value(), reduction, graph);
  steps.subtract = [this, is_fine, subtract = steps.subtract](GraphBuilder& builder, NodeId node) {
    if (background_has_old_slices_) node = subtract(builder, node);
    node = add_rebinning(around_, builder, node);
    if (is_fine && !background_has_old_slices_) node = subtract(builder, node);
    node = add_rebinning(along_, builder, node);
    if (!is_fine) node = subtract(builder, node);
    if (background_series_) {
      const StepMaker name_it = stateless_step(std::bind_front(with_background_series, *background_series_));
      node = builder.add_step(node, name_it, StepTiming::with_frames);
    }
    const bool has_unwanted_sums = source_.has("sum_signal") && !asked_.sums_;
    return has_unwanted_sums ? builder.add_step(node, stateless_step(without_sums), StepTiming::with_frames) : node;
  };
  if (steps.keep_series) {
    steps.keep_series = [this, keep = steps.keep_series](GraphBuilder& builder, NodeId node) {
      return keep(builder, add_rebinning(along_, builder, add_rebinning(around_, builder, node)));
    };
  }
  return steps;
}

CompiledProduct SavedProduct::compile(const Reduction& reduction, GraphBuilder& graph) const {
  CompiledProduct compiled{.description = source_.output.description};
  OutputDescription& description = compiled.description;
  description.monitors = asked_.normalize_by_.described_monitors();
  description.radial_edges = description.azimuth_edges = {};
  axes_of_binning(bins_.bins, asked_.binning_.kind == BinningRequest::Kind::map, description);
  if (weights_ || !source_.moves) {
    const auto weights = [this] { return weights_ ? weights_ : join_bins(*source_.weights()).weights; };
    compiled.correlation = [weights](GraphBuilder& /*graph*/) {
      const std::shared_ptr<const BinWeights> found = weights();
      return std::shared_ptr<const BinCorrelation>(found, &found->correlation);
    };
    // They stand in for the one plan, which a moving detector and merged ones do not have.
    if (!source_.moves && !source_.record.contains("detectors")) description.bin_weights = weights;
  } else {
    compiled.correlation = [this](GraphBuilder& /*graph*/) -> std::shared_ptr<const BinCorrelation> {
      const std::shared_ptr<const BinWeights> at_rest = source_.weights_at_rest();
      if (!at_rest) return nullptr;
      const std::shared_ptr<const BinWeights> found = join_bins(*at_rest).weights;
      return {found, &found->correlation};
    };
  }
  if (const auto pixels = source_.moves ? source_.moving_pixels() : std::nullopt) pixels->note(graph, reduction.name);

  finishing_ = asked_.finishing_;
  finishing_.background = std::make_shared<const GivenLastSteps>(last_steps(reduction, graph));
  const NormalizedFrames frames = frames_.for_product(reduction.name);
  // The sums of a product whose rows are kept still begin before its background.
  if (keeps_rows_) {
    const NodeId kept = graph.add_source([this](const EngineRows& batch) {
      Rows rows = saved_rows(source_.output, feed_, batch);
      add_nominal_axis(source_, rows);
      return rows;
    });
    if (!source_.is_sum()) {
      compiled.add_sum = [this, frames, &reduction](GraphBuilder& builder, const std::vector<StepMaker>& sum) {
        CompiledProduct anew;
        finishing_.compile(frames, reduction, builder, anew);
        return anew.add_sum(builder, sum);
      };
    }
    compiled.node = kept;
  } else {
    finishing_.compile(frames, reduction, graph, compiled);
  }
  if (source_.is_sum()) {
    description.row_per_frame = false;
    compiled.add_sum = nullptr;
  }
  if (source_.has_own_axes && description.row_per_frame) description.radial_edges.reset();
  return compiled;
}

void SavedProduct::check(const Reduction& reduction, const ReductionRequest& request) const {
  if (!source_.record.contains("detectors")) check_frame_normalization(asked_.normalize_by_, reduction, request);
}

}  // namespace ringstream
