#include <fmt/ranges.h>

#include <algorithm>
#include <numbers>

#include "core/errors.hpp"
#include "products/graph.hpp"
#include "products/pose_plans.hpp"
#include "products/products.hpp"
#include "reduce/engine/plan_memory.hpp"
#include "reduce/engine/spots.hpp"
#include "reduce/recipe/header_checks.hpp"
#include "reduce/recipe/mask_fit.hpp"

namespace ringstream {
namespace {

Geometry header_geometry_for(const ReductionRequest& request, const SeriesHeader& header, Shape frame) {
  if (!request.wavelength) return geometry_from_header(header, frame);
  SeriesHeader amended = header;
  amended.wavelength = request.wavelength;
  return geometry_from_header(amended, frame);
}

std::optional<Geometry> geometry_for_series(const ReductionRequest& request, const SeriesHeader& header, Shape frame) {
  if (!request.geometry) {
    try {
      return needs_geometry(request) ? std::optional(header_geometry_for(request, header, frame)) : std::nullopt;
    } catch (const InputError&) {
      if (fails_without_geometry(request)) throw;
      return std::nullopt;
    }
  }
  Geometry geometry = *request.geometry;
  if (request.trust == Trust::header_wavelength && header.wavelength) geometry.wavelength = header.wavelength;
  return geometry;
}

void check_series_fits(const ReductionRequest& request, const SeriesHeader& header, Shape frame) {
  if (request.geometry) check_frame_shape(request.geometry->detector, frame);
  for (const ImageShape& image : image_shapes(request)) {
    if (image.shape == frame) continue;
    const bool transposed = image.shape.rows == frame.columns && image.shape.columns == frame.rows;
    throw SettingError(
        image.field,
        fmt::format("{} has {} but the frames have {}: {}", image.origin, to_string(image.shape), to_string(frame),
                    transposed ? "it is transposed" : "it was made for another detector or readout region"));
  }
  for (const Reduction& reduction : request.reductions) {
    if (may_have_channel(header, reduction.channel)) continue;
    std::string names;
    for (const ChannelHeader& channel : header.channels) names += (names.empty() ? "" : ", ") + channel.name;
    throw InputError("reduction '{}' is of channel '{}', but the series has only {}", reduction.name, reduction.channel,
                     names);
  }
}

std::vector<std::shared_ptr<const Plan>> plans_of(const Recipe* recipe) {
  std::vector<std::shared_ptr<const Plan>> plans;
  if (recipe != nullptr) std::ranges::transform(recipe->plans(), std::back_inserter(plans), &ChannelPlan::plan);
  return plans;
}

bool same_plan(const Plan& a, const Plan& b) {
  const auto same = [](const Integration& x, const Integration& y) {
    return same_arithmetic(x, y) && x.sums == y.sums && x.extrema == y.extrema;
  };
  const auto same_search = [](const auto& x, const auto& y) { return *x == *y; };
  return a.statistics_cut == b.statistics_cut && a.rows_reversed == b.rows_reversed &&
         std::ranges::equal(a.spot_searches, b.spot_searches, same_search) &&
         std::ranges::equal(a.integrations, b.integrations, same) && a.mask == b.mask;
}

void warn_of_polarization(const ReductionRequest& request, GraphBuilder& graph) {
  // Here polarization reaches 7 % in the plane of the ring.
  constexpr double wide_angle_degrees = 15;
  std::vector<std::string_view> names;
  for (const Reduction& reduction : request.reductions) {
    if (reduction.needs.unpolarized) names.push_back(reduction.name);
  }
  if (names.empty()) return;
  std::string reach = "moves";
  if (!values_give_place(request)) {
    const double degrees = graph.tables.largest_two_theta() * 180 / std::numbers::pi;
    if (degrees <= wide_angle_degrees) return;
    reach = fmt::format("reaches a scattering angle of {:.0f} degrees", degrees);
  }
  graph.warnings.push_back(fmt::format(
      "polarization is not corrected in {}, although the detector {}; set --polarization (about 0.99 at a synchrotron)",
      fmt::join(names, ", "), reach));
}

class CompiledRecipe final : public Recipe {
 public:
  CompiledRecipe(std::shared_ptr<const ReductionRequest> request, const SeriesHeader& header, Shape frame,
                 const std::optional<Geometry>& geometry, ThreadPool& pool, const CompiledRecipe* previous)
      : request_(std::move(request)),
        tables_(*request_, geometry, frame, pool, previous ? &previous->tables_ : nullptr) {
    tables_.header_sensor = {header.sensor_material, header.sensor_thickness};
    GraphBuilder graph{{}, *request_, masked_channels(header), geometry ? geometry->wavelength : std::nullopt, tables_};
    graph.threads = pool.threads();
    for (const Reduction* reduction : in_order_of_inputs(*request_)) graph.add_product(*reduction);
    warn_of_polarization(*request_, graph);
    tables_.finish();

    const auto other_wavelength = request_->wavelength ? request_->wavelength : header.wavelength;
    provenance_ = {.settings_json = request_->settings_json,
                   .poni_text = request_->geometry ? request_->poni_text : tables_.geometry_text,
                   .wavelength = graph.wavelength ? graph.wavelength : other_wavelength,
                   .mask = request_->mask.image,
                   .geometry = geometry ? std::make_shared<const Geometry>(*geometry) : nullptr,
                   .motion = geometry ? request_->motion : nullptr};
    for (const Reduction& reduction : request_->reductions) {
      const CompiledProduct& product = graph.products.at(reduction.name);
      if (!graph.nodes[product.node].layout.results.empty() && !reduction.is_operator() && !reduction.is_share)
        outputs_.push_back(product.description);
      const ReductionNeeds& needs = reduction.needs;
      if (!needs.flat && !needs.dark && !needs.labels && needs.background_text.empty()) continue;
      provenance_.sources.push_back(
          {reduction.name, needs.flat.image, needs.dark.image, needs.labels.image, needs.background_text});
    }
    for (GraphBuilder::ChannelWork& work : graph.channels) add_plan(std::move(work), previous);
    warnings_ = std::move(graph.warnings);
    graph_ = std::move(static_cast<Graph&>(graph));
  }

  [[nodiscard]] std::span<const ChannelPlan> plans() const override { return plans_; }
  [[nodiscard]] std::span<const OutputDescription> outputs() const override { return outputs_; }
  [[nodiscard]] const Provenance& provenance() const override { return provenance_; }

  [[nodiscard]] bool serves(const SeriesHeader& header, Shape frame) const override {
    if (frame != tables_.shape || !has_geometry_of(header)) return false;
    const Sensor sensor{header.sensor_material, header.sensor_thickness};
    if (tables_.needs_header_sensor && sensor != tables_.header_sensor) return false;
    for (std::size_t index = 0; index < plans_.size(); ++index) {
      const std::string& channel = plans_[index].channel;
      const std::shared_ptr<const Mask> mask = detector_mask(header, channel, frame);
      const std::shared_ptr<const Mask>& used = detector_masks_[index];
      const bool same_mask = mask == used || (mask && used && *mask == *used);
      if (!same_mask || !may_have_channel(header, channel)) return false;
    }
    return true;
  }

  [[nodiscard]] Doubts doubts(const SeriesHeader& header) const override {
    Doubts all = header_doubts(*request_, header);
    // The user's own mask stands in for the detector's.
    if (!request_->mask && std::ranges::count(detector_masks_, nullptr) > 0) doubt_missing_mask(header, all);
    if (mask_seems_turned_) {
      all[doubt::mask_flip] = fmt::format("{} fits the detector's own mask only the other way up; {}",
                                          request_->mask.origin, advice_on_mask_flip);
    }
    return all;
  }

  [[nodiscard]] std::vector<std::string> warnings(const SeriesHeader& header, const Doubts& doubted) const override {
    std::vector<std::string> all = header_warnings(*request_, header, tables_.shape);
    for (const auto& [kind, text] : doubted) {
      const bool of_calibration = kind == doubt::wavelength || kind == doubt::distance;
      all.push_back(text + (of_calibration ? "; the calibration is used" : ""));
    }
    all.insert(all.end(), warnings_.begin(), warnings_.end());
    return all;
  }

  [[nodiscard]] const Graph& graph() const override { return graph_; }

  /// The products ask for the same integrations in the same order, whatever the pose.
  [[nodiscard]] std::vector<ChannelPlan> plans_at(const Pose& pose, ThreadPool& pool) const {
    PixelTables tables(*request_, at_pose(*provenance_.geometry, pose), tables_.shape, pool, nullptr);
    tables.header_sensor = tables_.header_sensor;
    GraphBuilder graph{{}, *request_, {}, provenance_.geometry->wavelength, tables};
    graph.plans_only = true;
    for (const auto& [channel, plan] : plans_) {
      graph.channels.push_back(
          {channel, {.shape = plan->shape, .mask = plan->mask, .rows_reversed = plan->rows_reversed}});
    }
    for (const Reduction* reduction : in_order_of_inputs(*request_)) graph.add_product(*reduction);
    std::vector<ChannelPlan> plans;
    plans.reserve(plans_.size());
    for (auto& [channel, plan] : graph.channels)
      plans.push_back({channel, std::make_shared<const Plan>(std::move(plan))});
    return plans;
  }

 private:
  /// A plan with a mask and nothing to compute, for each channel whose pixels are read.
  std::vector<GraphBuilder::ChannelWork> masked_channels(const SeriesHeader& header) {
    std::vector<GraphBuilder::ChannelWork> all;
    for (const Reduction& reduction : request_->reductions) {
      const bool known = std::ranges::count(all, reduction.channel, &GraphBuilder::ChannelWork::channel) > 0;
      if (known || !reduction.needs.pixels) continue;
      Plan plan{.shape = tables_.shape, .mask = tables_.static_mask, .rows_reversed = tables_.geometry_flipped};
      const auto& own_mask = detector_masks_.emplace_back(detector_mask(header, reduction.channel, plan.shape));
      if (own_mask) add_to_mask(plan.mask, *own_mask);
      if (own_mask && request_->mask && !request_->mask_is_upright) {
        mask_seems_turned_ = mask_seems_turned_ || fits_only_upside_down(tables_.range_mask, *own_mask);
      }
      all.push_back({reduction.channel, std::move(plan)});
    }
    return all;
  }

  void add_plan(GraphBuilder::ChannelWork work, const CompiledRecipe* previous) {
    // An engine prepares each plan that it has not seen, so an equal one is worth finding.
    std::shared_ptr<const Plan> known = find_plan(work.plan);
    if (!known && previous) known = previous->find_plan(work.plan);
    plans_.push_back({work.channel, known ? known : std::make_shared<const Plan>(std::move(work.plan))});
  }

  [[nodiscard]] std::shared_ptr<const Plan> find_plan(const Plan& plan) const {
    const auto found = std::ranges::find_if(plans_, [&](const ChannelPlan& one) { return same_plan(*one.plan, plan); });
    return found == plans_.end() ? nullptr : found->plan;
  }

  [[nodiscard]] bool has_geometry_of(const SeriesHeader& header) const {
    const auto calibrated = request_->geometry ? request_->geometry->wavelength : request_->wavelength;
    const bool from_header = !calibrated || (request_->trust == Trust::header_wavelength && header.wavelength);
    if ((from_header ? header.wavelength : calibrated) != provenance_.wavelength) return false;
    if (request_->geometry || !needs_geometry(*request_)) return true;
    try {
      return format_poni(header_geometry_for(*request_, header, tables_.shape)) == tables_.geometry_text;
    } catch (const InputError&) {
      return tables_.geometry_text.empty();
    }
  }

  std::shared_ptr<const ReductionRequest> request_;
  PixelTables tables_;
  Graph graph_;
  std::vector<OutputDescription> outputs_;
  std::vector<std::string> warnings_;
  std::vector<ChannelPlan> plans_;
  /// One for each plan; null where the header had none.
  std::vector<std::shared_ptr<const Mask>> detector_masks_;
  Provenance provenance_;
  bool mask_seems_turned_ = false;
};

}  // namespace

std::shared_ptr<const Recipe> compile_recipe(const std::shared_ptr<const ReductionRequest>& request,
                                             const SeriesHeader& header, Shape frame, ThreadPool& pool,
                                             const Recipe* previous) {
  check_series_fits(*request, header, frame);
  auto recipe =
      std::make_shared<const CompiledRecipe>(request, header, frame, geometry_for_series(*request, header, frame), pool,
                                             dynamic_cast<const CompiledRecipe*>(previous));
  require_memory_for_plans(plans_of(recipe.get()), plans_of(previous));
  return recipe;
}

std::vector<ChannelPlan> compile_plans_at(const Recipe& recipe, const Pose& pose, ThreadPool& pool) {
  return dynamic_cast<const CompiledRecipe&>(recipe).plans_at(pose, pool);
}

std::vector<Patterns> products_of_series(const Recipe& recipe, std::span<const FrameInfo> frames,
                                         std::span<const BatchResult> results) {
  SeriesContext series;
  const BatchOutcome outcome{.results = {results.begin(), results.end()}};
  const EngineRows batch(frames, outcome);
  return recipe.graph().finish_series(recipe.graph().start_series(series), &batch);
}

}  // namespace ringstream
