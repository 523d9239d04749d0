// The Bragg spots of each frame. The engine finds them, and a step gives each its angles.

#include "reduce/engine/spots.hpp"

#include <array>

#include "core/log.hpp"
#include "core/spot_arrays.hpp"
#include "products/product.hpp"
#include "products/steps/step_threads.hpp"
#include "reduce/geometry/coordinate.hpp"
#include "reduce/motion/motion.hpp"

namespace ringstream {
namespace {

template <typename T>
Array spot_column(std::string name, std::size_t spots, std::string unit) {
  return {std::move(name),  data_type_of<T>(), {spots},
          {spot_dimension}, std::move(unit),   Buffer::allocate(spots * sizeof(T))};
}

Rows spot_rows(std::size_t plan, std::size_t search, const EngineRows& batch) {
  std::vector<const FrameSpots*> frames;
  std::vector<std::int64_t> offsets{0};
  for (std::size_t row = 0; row < batch.size(); ++row) {
    const FrameSpots* spots = frames.emplace_back(batch.spots(plan, search, row));
    offsets.push_back(offsets.back() + (spots == nullptr ? 0 : std::ssize(spots->listed)));
  }
  const auto count = [&](std::size_t row) { return frames[row] ? frames[row]->count : blank_value<std::uint32_t>(); };
  const auto omitted = [&](std::size_t row) {
    return count(row) - static_cast<std::uint32_t>(offsets[row + 1] - offsets[row]);
  };
  Rows rows = batch.frames();
  rows.results = {frame_column("count", frames.size(), count), frame_column("omitted", frames.size(), omitted),
                  offsets_array(offsets)};
  const auto add = [&]<typename T>(const char* name, T Spot::* field, const char* unit) {
    T* next = rows.results.emplace_back(spot_column<T>(name, offsets.back(), unit)).data.template as<T>().data();
    for (const FrameSpots* spots : frames) {
      if (spots != nullptr) next = std::ranges::transform(spots->listed, next, field).out;
    }
  };
  add("row", &Spot::row, "pixels");
  add("column", &Spot::column, "pixels");
  add("intensity", &Spot::intensity, "counts");
  add("pixels", &Spot::pixels, "");
  add("missing", &Spot::missing, "");
  return rows;
}

/// What turns a spot's place in the frame into its angles.
struct SpotSetup {
  std::string name;
  Unit unit;
  /// Without it they are NaN.
  std::optional<Geometry> geometry;
  Shape frame;
  bool flip_rows = false;
  bool moves = false;
};

class SpotAnglesStep final : public Step {
 public:
  SpotAnglesStep(std::shared_ptr<const SpotSetup> setup, std::size_t threads)
      : setup_(std::move(setup)), threads_(threads) {}

  Rows add(const Rows& input) override {
    constexpr std::size_t spots_worth_a_thread = 4000;
    warn_of_omitted(input);
    Rows rows = input;
    rows.unit = setup_->unit.name;
    const std::size_t spots = input.values<float>("row").size();
    const auto radial = rows.results.emplace_back(spot_column<float>("radial", spots, rows.unit)).data.as<float>();
    const auto azimuth = rows.results.emplace_back(spot_column<float>("azimuth", spots, "chi_deg")).data.as<float>();
    const std::optional<Geometry>& geometry = setup_->geometry;
    if (!geometry) {
      for (const std::span<float> angles : {radial, azimuth}) std::ranges::fill(angles, blank_value<float>());
    } else if (spots > 0) {
      threads_.for_each(
          rows.size(), 1 + rows.size() * spots_worth_a_thread / spots,
          [&](std::size_t row, Scratch& scratch) { place(input, row, *geometry, scratch, radial, azimuth); });
    }
    return rows;
  }

  [[nodiscard]] std::size_t most_joined_rows(const Rows& first) const override { return first.size() < 16 ? 64 : 0; }

 private:
  struct Scratch {
    std::optional<Placement> placement;
    std::vector<LabPoint> points;
    std::vector<double> values;
  };

  /// What varies is among the frame's values.
  static Pose pose_in_row(const Rows& input, std::size_t row, const Geometry& geometry) {
    constexpr std::array names{"value_pose_distance", "value_pose_poni1", "value_pose_poni2",
                               "value_pose_rot1",     "value_pose_rot2",  "value_pose_rot3"};
    Pose pose = pose_of(geometry);
    for (std::size_t index = 0; index < names.size(); ++index) {
      if (const auto own = input.values<double>(names.at(index)); !own.empty()) pose.place.at(index) = own[row];
    }
    if (const auto own = input.values<double>(pose_wavelength_array); !own.empty()) pose.wavelength = own[row];
    return pose;
  }

  void place(const Rows& input, std::size_t row, const Geometry& geometry, Scratch& scratch, std::span<float> radial,
             std::span<float> azimuth) const {
    const std::span<const std::int64_t> offsets = spot_offsets(input.results);
    const auto first = static_cast<std::size_t>(offsets[row]);
    const auto count = static_cast<std::size_t>(offsets[row + 1]) - first;
    if (count == 0) return;
    const Pose pose = setup_->moves ? pose_in_row(input, row, geometry) : pose_of(geometry);
    if (!scratch.placement || pose_of(scratch.placement->geometry()) != pose) {
      scratch.placement.emplace(at_pose(geometry, pose), setup_->frame, setup_->flip_rows);
    }
    const std::span<const float> down = input.values<float>("row").subspan(first);
    const std::span<const float> across = input.values<float>("column").subspan(first);
    scratch.points.resize(count);
    scratch.values.resize(count);
    for (std::size_t spot = 0; spot < count; ++spot) {
      scratch.placement->place(down[spot] + 0.5, across[spot] + 0.5, Rounding::float64, {&scratch.points[spot], 1});
    }
    static const Unit& degrees = find_unit("chi_deg");
    for (const auto& [unit, angles] : {std::pair{setup_->unit, radial}, {degrees, azimuth}}) {
      Coordinate{unit.quantity, pose.wavelength.value_or(blank_value<double>())}.evaluate(scratch.points,
                                                                                          scratch.values);
      std::ranges::transform(scratch.values, &angles[first],
                             [scale = unit.scale](double value) { return static_cast<float>(value * scale); });
    }
  }

  void warn_of_omitted(const Rows& input) {
    const std::span<const std::uint32_t> omitted = input.values<std::uint32_t>("omitted");
    for (std::size_t row = 0; row < omitted.size() && !has_warned_; ++row) {
      if (omitted[row] == 0 || omitted[row] == blank_value<std::uint32_t>()) continue;
      has_warned_ = true;
      log::warning(
          "'{}' counts {} spots in frame {}, and leaves the {} weakest out of its list; raise max_spots to keep them",
          setup_->name, input.values<std::uint32_t>("count")[row], input.values<std::uint64_t>("frame")[row],
          omitted[row]);
    }
  }

  std::shared_ptr<const SpotSetup> setup_;
  StepThreads<Scratch> threads_;
  bool has_warned_ = false;
};

class SpotsProduct final : public Product {
 public:
  explicit SpotsProduct(ProductSettings& settings) : unit_(settings.radial_unit()) {
    if (settings.states("spots") && !settings.take<bool>("spots")) {
      settings.find("spots").refuse("spots", "true; remove the table to switch it off");
    }
    settings.record["spots"] = true;
    settings.record["unit"] = settings.needs.units.emplace_back(unit_);
    settings.needs.geometry_is_optional = true;
    const bool has_gain = is_switched_on(settings.find("gain"), "gain");
    search_ = std::make_shared<const SpotSearch>(SpotSearch{.threshold = settings.take<double>("threshold"),
                                                            .contrast = settings.take<double>("contrast"),
                                                            .gain = has_gain ? settings.take<double>("gain") : 1,
                                                            .box = settings.take<std::uint32_t>("box"),
                                                            .min_pixels = settings.take<std::uint32_t>("min_pixels"),
                                                            .max_spots = settings.take<std::uint32_t>("max_spots")});
    if (search_->box % 2 == 0) settings.find("box").refuse("box", "an odd number, so that a pixel is at its centre");
  }

  [[nodiscard]] CompiledProduct compile(const Reduction& reduction, GraphBuilder& graph) const override {
    const std::size_t plan = graph.plan_of(reduction);
    auto& searches = graph.channels[plan].plan.spot_searches;
    const auto index = static_cast<std::size_t>(
        std::ranges::find_if(searches, [this](const auto& one) { return *one == *search_; }) - searches.begin());
    if (index == searches.size()) searches.push_back(search_);

    const PixelTables& tables = graph.tables;
    if (!tables.geometry()) {
      graph.warnings.push_back(fmt::format(
          "the spots of '{}' have no radial and azimuth, since the geometry is unknown; give --poni", reduction.name));
    }
    const auto setup = std::make_shared<const SpotSetup>(
        SpotSetup{reduction.output_name(), find_unit(unit_), tables.geometry(), tables.shape, tables.geometry_flipped,
                  graph.request.motion != nullptr});
    const auto angles = [setup, threads = graph.threads](SeriesContext& /*series*/) {
      return std::make_unique<SpotAnglesStep>(setup, threads);
    };
    return {.node =
                graph.add_step(graph.add_source(std::bind_front(spot_rows, plan, index)), angles, StepTiming::apart)};
  }

 private:
  std::string unit_;
  std::shared_ptr<const SpotSearch> search_;
};

}  // namespace

ProductKind spots_kind() {
  using enum SettingKey::Kind;
  using enum SettingKey::Scope;
  // clang-format off
  static constexpr SettingKey keys[] = {
      {.name = "spots", .kind = boolean, .help = "Find the Bragg spots of each frame", .scope = table_only},
      {.name = "threshold", .kind = number, .value_name = "SIGMAS",
       .help = "A spot's pixels lie so many standard deviations above the mean of their box", .preset = "3",
       .bounds = {0, 1e4}, .scope = table_only},
      {.name = "box", .kind = integer, .value_name = "PIXELS",
       .help = "The side of the square that gives a pixel's local background; odd", .preset = "11",
       .bounds = {3, largest_spot_box}, .scope = table_only},
      {.name = "min_pixels", .kind = integer, .value_name = "N", .help = "The fewest pixels of a spot", .preset = "3",
       .bounds = {1, largest_spot * largest_spot}, .scope = table_only},
      {.name = "contrast", .kind = number, .value_name = "FACTOR",
       .help = "A spot's peak rises so many times higher than the brightest pixel of its rim", .preset = "3",
       .bounds = {0, 1e6}, .scope = table_only},
      {.name = "max_spots", .kind = integer, .value_name = "N",
       .help = "The most spots that are listed for a frame; all are counted", .preset = "10000", .bounds = {0, 1e6},
       .scope = table_only},
  };
  // clang-format on
  return {"spots", keys, {"spots"}, read_product<SpotsProduct>, "spots", "true"};
}

}  // namespace ringstream
