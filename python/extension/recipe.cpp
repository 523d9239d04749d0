#include <nanobind/ndarray.h>

#include <algorithm>

#include "core/errors.hpp"
#include "offline/raw_measurement.hpp"
#include "pipeline/settings/reduction_settings.hpp"
#include "products/pose_plans.hpp"
#include "python/extension/bindings.hpp"
#include "reduce/engine/checks.hpp"
#include "reduce/recipe/request.hpp"
#include "sources/files/value_settings.hpp"
#include "storage/images/image_file.hpp"

namespace ringstream::python {
namespace {

template <typename T, std::size_t dimensions>
using HostValues = nb::ndarray<const T, nb::ndim<dimensions>, nb::c_contig, nb::device::cpu>;
template <typename T>
using OptionalImage = std::optional<HostValues<T, 2>>;
/// By name, a number for each frame.
using ValueColumns = std::map<std::string, std::vector<double>>;

template <typename T, std::size_t dimensions>
std::vector<T> vector_from(const HostValues<T, dimensions>& values) {
  return {values.data(), values.data() + values.size()};
}

template <typename T>
std::optional<Image<T>> image_from(const OptionalImage<T>& values) {
  if (!values) return std::nullopt;
  Image<T> image;
  image.shape = {.rows = values->shape(0), .columns = values->shape(1)};
  image.values = vector_from<T, 2>(*values);
  return image;
}

std::shared_ptr<const Image<float>> shared_image_from(const OptionalImage<float>& values) {
  return values ? std::make_shared<const Image<float>>(*image_from<float>(values)) : nullptr;
}

Array read_mask_array(const std::string& location) {
  if (is_dioptas_mask(location)) {
    throw InputError(
        "{} is a mask from Dioptas, which draws on the frame upside down, and a matrix does not tell which way up it "
        "was made; pass an array, turned with [::-1] for frames as the detector wrote them",
        location);
  }
  const Image<double> image = read_image(location, ImageUse::mask);
  return {.shape = {image.shape.rows, image.shape.columns}, .data = Buffer::copy_of<double>(image.values)};
}

SharedPlan plan_of_matrix(std::size_t bins, const HostValues<std::uint32_t, 1>& first,
                          const HostValues<std::uint32_t, 1>& bin, const HostValues<float, 1>& weight,
                          const HostValues<std::uint8_t, 2>& mask, const OptionalImage<float>& normalization,
                          const OptionalImage<float>& dark, ErrorModel errors, NegativePixels negatives) {
  Plan plan{.mask = *image_from<std::uint8_t>(mask)};
  plan.shape = plan.mask.shape;
  SparseMatrix matrix{bins, vector_from<std::uint32_t, 1>(first), vector_from<std::uint32_t, 1>(bin),
                      vector_from<float, 1>(weight)};
  plan.integrations.push_back({.matrix = std::make_shared<const SparseMatrix>(std::move(matrix)),
                               .normalization = shared_image_from(normalization),
                               .dark = shared_image_from(dark),
                               .errors = errors,
                               .sums = true});
  check_plan(plan);
  auto request = std::make_shared<ReductionRequest>();
  request->negative_pixels = negatives;
  return {std::make_shared<const Plan>(std::move(plan)), std::move(request)};
}

/// The service's reductions, for frames of one shape.
class Reductions {
 public:
  Reductions(const std::optional<std::string>& file, const std::string& json, const OptionalImage<double>& mask,
             const OptionalImage<double>& flat, const OptionalImage<double>& dark, std::optional<ShapePair> shape,
             const SeriesHeader& header, std::size_t threads)
      : settings_(settings_from(file, json, reducer_keys())),
        request_(read_reduction_request(settings_, {.mask = image_from<double>(mask),
                                                    .flat = image_from<double>(flat),
                                                    .dark = image_from<double>(dark),
                                                    .reduce_raw = files::reduce_raw_measurement})) {
    for (const auto& [name, where] : read_value_places(settings_)) {
      if (const ValuePlace place(where); place.constant) constants_.emplace(name, place);
    }
    if (!request_->geometry && fails_without_geometry(*request_)) throw InputError("these reductions need a PONI file");
    const std::optional<Shape> frame = shape ? shape_from(*shape) : expected_shape(*request_);
    if (!frame) throw InputError("the calibration does not tell the size of a frame; give shape=(rows, columns)");
    check_shape(*frame);
    shape_ = *frame;
    auto pool = std::make_unique<ThreadPool>(threads);
    recipe_ = compile_recipe(request_, header, shape_, *pool);
    if (const auto& motion = recipe_->provenance().motion; motion && motion->has_plan_for_each_pose()) {
      pose_plans_.emplace(recipe_);
      pool_ = std::move(pool);
    }
    if (recipe_->plans().size() > 1) throw InputError("a Reducer reads one channel; make one for each");
  }

  [[nodiscard]] ShapePair shape() const { return {shape_.rows, shape_.columns}; }
  [[nodiscard]] SharedPlan plan() const { return {recipe_->plans().front().plan, request_}; }
  [[nodiscard]] std::vector<std::string> monitors() const { return without_constants(monitor_names(*request_)); }
  [[nodiscard]] std::vector<std::string> value_names() const { return without_constants(needed_values(*request_)); }
  [[nodiscard]] std::map<std::string, std::vector<std::string>> formulas() const { return monitor_formulas(*request_); }

  [[nodiscard]] bool has_plan_for_each_pose() const { return pose_plans_.has_value(); }

  /// Where each run of frames that share a plan ends, and their pose.
  [[nodiscard]] std::vector<std::pair<std::size_t, Pose>> poses(std::size_t count, const ValueColumns& values) const {
    std::vector<std::pair<std::size_t, Pose>> runs;
    std::vector<FrameInfo> frames = frames_with(count, values);
    for (std::size_t end = 0; const Pose& pose : locate(frames)) {
      if (runs.empty() || runs.back().second != pose) runs.emplace_back(0, pose);
      runs.back().first = ++end;
    }
    return runs;
  }

  [[nodiscard]] SharedPlan plan_at(const Pose& pose) {
    return {pose_plans_.value().at(pose, *pool_).plans.front().plan, request_};
  }

  [[nodiscard]] bool needs_exposure() const {
    return std::ranges::any_of(request_->reductions, [](const Reduction& one) { return one.needs.exposure; });
  }

  [[nodiscard]] std::vector<Patterns> layouts() const {
    std::vector<Patterns> all;
    for (const OutputDescription& output : recipe_->outputs()) all.push_back(output.layout);
    return all;
  }

  /// A plan whose one integration gives the sums of a reduction.
  [[nodiscard]] SharedPlan plan_of_sums(const std::string& name) const {
    if (pose_plans_)
      throw InputError("the bins depend on each frame's pose; use sums=True, and call patterns with values");
    const auto output = std::ranges::find(recipe_->outputs(), name, &OutputDescription::name);
    if (output == recipe_->outputs().end() || !output->integration)
      throw InputError("'{}' has no bins to sum over", name);
    const Plan& whole = *recipe_->plans().front().plan;
    Integration integration = whole.integrations[*output->integration];
    integration.sums = true;
    if (std::holds_alternative<Mean>(integration.statistic)) integration.errors = ErrorModel::none;
    const Plan alone{
        .shape = whole.shape, .mask = whole.mask, .integrations = {integration}, .rows_reversed = whole.rows_reversed};
    return {std::make_shared<const Plan>(alone), request_};
  }

  /// Treats the batch as a series. A sum over frames may come in two parts.
  [[nodiscard]] std::vector<Patterns> finish(const BatchResult& result, const std::vector<double>& exposure,
                                             const ValueColumns& values) const {
    std::vector<FrameInfo> frames = frames_with(result.faults.size(), values);
    for (FrameInfo& frame : frames) frame.exposure = exposure.at(frame.number);
    if (recipe_->provenance().motion) locate(frames);
    return products_of_series(*recipe_, frames, {&result, 1});
  }

 private:
  [[nodiscard]] std::vector<std::string> without_constants(std::vector<std::string> names) const {
    std::erase_if(names, [this](const std::string& name) { return constants_.contains(name); });
    return names;
  }

  [[nodiscard]] std::vector<FrameInfo> frames_with(std::size_t count, const ValueColumns& values) const {
    FrameInfo blank;
    ValueUnits units;
    for (const auto& [name, place] : constants_) {
      blank.values[name] = place.constant.value();
      units[name] = place.unit;
    }
    blank.units = std::make_shared<const ValueUnits>(std::move(units));
    std::vector<FrameInfo> frames(count, blank);
    for (std::size_t index = 0; index < count; ++index) {
      frames[index].number = index;
      for (const auto& [name, column] : values) frames[index].values[name] = column.at(index);
    }
    return frames;
  }

  /// Also adds each frame's pose to its values.
  // NOLINTNEXTLINE(modernize-use-nodiscard)
  std::vector<Pose> locate(std::span<FrameInfo> frames) const {
    SeriesPoses series(*recipe_->provenance().motion, *recipe_->provenance().geometry, shape_);
    std::vector<Pose> all;
    all.reserve(frames.size());
    for (FrameInfo& frame : frames) {
      const std::variant<Pose, std::string> found = series.locate(frame.values);
      if (const auto* cause = std::get_if<std::string>(&found)) throw InputError("frame {}: {}", frame.number, *cause);
      all.push_back(std::get<Pose>(found));
    }
    return all;
  }

  SettingsTable settings_;
  std::map<std::string, ValuePlace> constants_;
  std::shared_ptr<const ReductionRequest> request_;
  Shape shape_;
  std::shared_ptr<const Recipe> recipe_;
  /// These two are set if each pose has its own plan.
  std::optional<PosePlans> pose_plans_;
  std::unique_ptr<ThreadPool> pool_;
};

}  // namespace

void bind_recipe(nb::module_& module) {
  nb::enum_<ErrorModel>(module, "ErrorModel")
      .value("none", ErrorModel::none)
      .value("counting", ErrorModel::counting)
      .value("poisson", ErrorModel::poisson)
      .value("azimuthal", ErrorModel::azimuthal);

  nb::enum_<NegativePixels>(module, "NegativePixels")
      .value("unstated", NegativePixels::unstated)
      .value("flags", NegativePixels::flags)
      .value("data", NegativePixels::data);

  nb::class_<SharedPlan>(module, "Plan")
      .def_static("of_matrix", &plan_of_matrix, WithoutGil())
      .def_prop_ro("bins", [](const SharedPlan& self) { return self.plan->integrations.at(0).matrix->bins; });
  module.def("read_mask", &read_mask_array, WithoutGil());

  nb::class_<Patterns>(module, "Patterns")
      .def_ro("name", &Patterns::name)
      .def_ro("unit", &Patterns::unit)
      .def_ro("arrays", &Patterns::arrays, nb::rv_policy::copy)
      .def_ro("labels", &Patterns::labels);

  nb::class_<Pose>(module, "Pose").def_ro("wavelength", &Pose::wavelength);

  using Values = const OptionalImage<double>&;
  nb::class_<Reductions>(module, "Reductions")
      .def(nb::init<const std::optional<std::string>&, const std::string&, Values, Values, Values,
                    std::optional<ShapePair>, const SeriesHeader&, std::size_t>(),
           WithoutGil())
      .def_prop_ro("shape", &Reductions::shape)
      .def_prop_ro("plan", &Reductions::plan)
      .def_prop_ro("monitors", &Reductions::monitors)
      .def_prop_ro("monitor_formulas", &Reductions::formulas)
      .def_prop_ro("value_names", &Reductions::value_names)
      .def_prop_ro("needs_exposure", &Reductions::needs_exposure)
      .def_prop_ro("layouts", &Reductions::layouts)
      .def_prop_ro("has_plan_for_each_pose", &Reductions::has_plan_for_each_pose)
      .def("poses", &Reductions::poses, WithoutGil())
      .def("plan_at", &Reductions::plan_at, WithoutGil())
      .def("plan_of_sums", &Reductions::plan_of_sums, WithoutGil())
      .def("finish", &Reductions::finish, WithoutGil());
}

}  // namespace ringstream::python
