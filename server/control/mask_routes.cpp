#include "server/control/mask_routes.hpp"

#include <algorithm>
#include <cmath>
#include <semaphore>

#include "products/settings/values.hpp"
#include "protocol/text.hpp"
#include "reduce/recipe/header_checks.hpp"
#include "reduce/recipe/mask_fit.hpp"
#include "reduce/recipe/pixel_tables.hpp"
#include "server/json_bodies.hpp"
#include "server/live/still_pattern.hpp"
#include "server/live/topics.hpp"
#include "storage/images/image_writer.hpp"

namespace ringstream::control {
namespace {

/// Two bits a pixel, for frames of up to 128 megapixels.
constexpr std::size_t largest_mask_draft = std::size_t{32} << 20U;
constexpr std::string_view drawn_mask_name = "drawn_mask.edf";

std::size_t words_of_pixel_set(Shape shape) { return (shape.pixels() + 31) / 32; }

/// A bit for each pixel, from the lowest of each word on.
template <typename T, typename Choose>
Array pixel_set(const std::string& name, Shape shape, const T* values, const Choose& is_chosen) {
  std::vector<std::uint32_t> words(words_of_pixel_set(shape));
  for (std::size_t pixel = 0, end = shape.pixels(); pixel < end; ++pixel) {
    if (is_chosen(values[pixel])) words[pixel / 32] |= 1U << (pixel % 32);
  }
  return live::array_of(name, words, {words.size()});
}

HttpResponse answer_pixel_sets(const live::Picture& frame, std::uint64_t revision, std::span<const Array> sets) {
  const Shape shape = frame.batch.format.shape;
  const Json header{{"frame", frame.number}, {"rows", shape.rows}, {"columns", shape.columns}, {"config", revision}};
  return {.content_type = "application/octet-stream", .body = *live::encode_feed_message("mask", header, sets)};
}

HttpResponse answer_mask_in_force(const live::Picture& frame, const Controller::InForce& now) {
  const ReductionRequest& request = *now.request;
  const Shape shape = frame.batch.format.shape;
  // As a plan has them: what stays masked whatever is drawn.
  const bool has_gaps = request.geometry && request.geometry->detector.shape.value_or(shape) == shape;
  Mask fixed =
      has_gaps ? upside_down_if(request.flip_calibration, gap_mask(request.geometry->detector, shape)) : Mask(shape);
  const auto reduction =
      std::ranges::find_if(request.reductions, [](const Reduction& one) { return one.needs.pixels; });
  if (const auto own = detector_mask(*frame.header, reduction->channel, shape)) add_to_mask(fixed, *own);
  const Mask user = live::upright_mask(request, shape);
  return answer_pixel_sets(frame, now.revision,
                           std::array{pixel_set("user", shape, user.values.data(), std::identity()),
                                      pixel_set("fixed", shape, fixed.values.data(), std::identity())});
}

/// The numbers count as they are stored, so that the detector's flags can be masked for other programs too.
HttpResponse answer_threshold(const live::Picture& frame, const HttpRequest& request) {
  const std::optional<std::string> above = request.parameter("above");
  const std::optional<std::string> below = request.parameter("below");
  const std::optional<double> limit = text_as_number<double>(above.value_or(below.value_or("")));
  if (!limit || !std::isfinite(*limit) || (above && below)) throw InputError("expected a number as above or as below");
  const Buffer pixels = live::decode_picture(frame);
  const auto is_beyond = [upwards = above.has_value(), limit = *limit](auto count) {
    return upwards ? static_cast<double>(count) > limit : static_cast<double>(count) < limit;
  };
  const Array chosen = visit_type(frame.batch.format.type, [&]<typename T>(T /*zero*/) {
    return pixel_set("chosen", frame.batch.format.shape, pixels.as<const T>().data(), is_beyond);
  });
  return answer_pixel_sets(frame, 0, {&chosen, 1});
}

/// The body has the set of the pixels that are masked, and then that of those which are unmasked.
Shape shape_of_draft(const HttpRequest& request) {
  const auto side = [&](const char* name) {
    return text_as_number<std::uint32_t>(request.parameter(name).value_or("")).value_or(0);
  };
  const Shape shape{.rows = side("rows"), .columns = side("columns")};
  if (shape.pixels() == 0 || request.body.size() != 2 * words_of_pixel_set(shape) * sizeof(std::uint32_t)) {
    throw InputError("expected two bits for each pixel of so many rows and columns");
  }
  return shape;
}

Mask with_draft(const ReductionRequest& in_force, const HttpRequest& request) {
  Mask mask = live::upright_mask(in_force, shape_of_draft(request));
  const std::size_t bytes = request.body.size() / 2;
  for (std::size_t byte = 0; byte < bytes; ++byte) {
    const auto added = static_cast<unsigned char>(request.body[byte]);
    const auto removed = static_cast<unsigned char>(request.body[bytes + byte]);
    for (unsigned bit = 0; ((added | removed) >> bit) != 0 && 8 * byte + bit < mask.values.size(); ++bit) {
      if ((((added | removed) >> bit) & 1U) != 0) mask.values[8 * byte + bit] = (added >> bit) & 1U;
    }
  }
  return mask;
}

/// It would replace the drawn mask, or turn it over, when the next series begins.
void refuse_held_mask(const LayeredSettings& settings, const std::string& detector) {
  for (const char* key : {"mask", "flip"}) {
    settings.refuse_if_held(key);
    settings.refuse_if_held(fmt::format("detectors.{}.{}", detector, key));
  }
}

/// The files of the masks in force stay named, unless some of their pixels are freed. The drawn one holds them all.
Json patch_for_drawn_mask(const Controller& controller, const std::string& detector, const Mask& drawn,
                          const Controller::StoreFile& store) {
  const std::shared_ptr<const ReductionRequest> request = controller.in_force(detector).request;
  const bool only_adds =
      std::ranges::equal(live::upright_mask(*request, drawn.shape).values, drawn.values, std::less_equal{});
  if (!only_adds && Json::parse(request->poni_settings_json).contains("mask")) {
    throw InputError(
        "the calibration brings a mask of its own, so no pixel can be unmasked; give its settings as "
        "your own, and set poni_settings to false");
  }
  const SettingsTable settings =
      settings_of_detector(SettingsTable::from_json(controller.settings().in_force(), service_keys()), detector);
  Json table{{"mask", Json::array()}};
  if (only_adds && is_switched_on(settings, "mask")) {
    for (const std::string& location : settings.texts("mask")) {
      const bool was_drawn = location.starts_with(controller.uploads().string()) && location.ends_with(drawn_mask_name);
      if (!was_drawn) table["mask"].push_back(location);
    }
  }
  if (!only_adds && is_switched_on(settings, "inverted_mask")) table["inverted_mask"] = false;
  const Mask stored = upside_down_if(request->flip_rows, drawn);
  const ImageHeader header{.series = {.shape = stored.shape, .pixel_type = DataType::uint8}};
  table["mask"].push_back(store(std::string(drawn_mask_name),
                                encode_image_file(ImageFormat::edf, header, std::as_bytes(std::span(stored.values)))));
  return detector.empty() ? table : Json{{"detectors", {{detector, table}}}};
}

class MaskRoutes {
 public:
  MaskRoutes(Controller& controller, const DetectorGroup& detectors, std::shared_ptr<Engine> engine)
      : controller_(controller), detectors_(detectors), engine_(std::move(engine)) {}

  HttpResponse in_force(const HttpRequest& request) {
    return in_turn([&] {
      return answer_mask_in_force(shown_frame(request), controller_.in_force(detectors_.named_by(request).name));
    });
  }

  HttpResponse threshold(const HttpRequest& request) {
    return in_turn([&] { return answer_threshold(shown_frame(request), request); });
  }

  HttpResponse pattern(const HttpRequest& request) {
    const std::scoped_lock turn(reducing_);
    const ServedDetector& detector = detectors_.named_by(request);
    const live::Picture frame = shown_frame(request);
    if (shape_of_draft(request) != frame.batch.format.shape) throw InputError("the frames have changed their size");
    const Controller::InForce now = controller_.in_force(detector.name);
    const live::Reducing reducing{.request = *now.request,
                                  .recipe = now.recipe,
                                  .engine = detector.pipeline().state().engine_error ? nullptr : engine_,
                                  .results = *now.store};
    live::StillPattern still =
        live::reduce_still(frame, reducing, request.parameter("name").value_or(""), with_draft(*now.request, request));
    still.patterns.id = frame.run;
    still.patterns.config = now.revision;
    return {.body = fmt::format(R"({{"lacks":{},"pattern":{}}})", json_text(still.lacks),
                                patterns_json(still.patterns, ""))};
  }

  HttpResponse apply(const HttpRequest& request) {
    const std::string& detector = detectors_.named_by(request).name;
    // The draft goes over what is in force by then, so that nobody else's change is lost.
    const auto make = [&](const Controller::StoreFile& store) {
      refuse_held_mask(controller_.settings(), detector);
      const Mask drawn = with_draft(*controller_.in_force(detector).request, request);
      return patch_for_drawn_mask(controller_, detector, drawn, store);
    };
    controller_.patch_with_files(make, false);
    return {.body = json_text({{"revision", controller_.in_force(detector).revision}})};
  }

 private:
  HttpResponse in_turn(const std::function<HttpResponse()>& read) {
    if (!places_.try_acquire()) return error_response(503, "too many pages ask for masks; try again");
    const std::shared_ptr<void> place(nullptr, [this](void* /*nothing*/) { places_.release(); });
    const std::scoped_lock turn(reading_);
    return read();
  }

  [[nodiscard]] live::Picture shown_frame(const HttpRequest& request) const {
    const auto id = text_as_number<std::uint64_t>(request.parameter("picture").value_or(""));
    const auto picture = id ? detectors_.named_by(request).view().previewer->picture(*id) : nullptr;
    if (!picture) throw InputError("the frame that is shown is no longer kept");
    return *picture;
  }

  Controller& controller_;
  const DetectorGroup& detectors_;
  const std::shared_ptr<Engine> engine_;
  /// Each holds a whole frame, so they take turns.
  std::mutex reading_;
  std::mutex reducing_;
  /// Readers that wait must leave the server threads for its other routes.
  std::counting_semaphore<> places_{4};
};

}  // namespace

void add_mask_routes(ServiceParts& parts, Controller& controller, const DetectorGroup& detectors) {
  const auto routes = std::make_shared<MaskRoutes>(controller, detectors, parts.engine);
  parts.routes.push_back({"GET", "/api/live/mask", std::bind_front(&MaskRoutes::in_force, routes)});
  parts.routes.push_back({"GET", "/api/live/mask/threshold", std::bind_front(&MaskRoutes::threshold, routes)});
  for (const auto& [path, answer] : {std::pair{"/api/live/mask/pattern", &MaskRoutes::pattern},
                                     std::pair{"/api/live/mask/apply", &MaskRoutes::apply}}) {
    parts.routes.push_back({.method = "POST",
                            .path = path,
                            .handler = std::bind_front(answer, routes),
                            .largest_body = largest_mask_draft});
  }
}

}  // namespace ringstream::control
