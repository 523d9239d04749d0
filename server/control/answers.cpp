#include "server/control/answers.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "products/crystal/cell_fit.hpp"
#include "products/fitting/peak_fit.hpp"
#include "products/graph.hpp"
#include "protocol/text.hpp"
#include "reduce/motion/motion.hpp"
#include "reduce/recipe/request.hpp"
#include "server/live/topics.hpp"

namespace ringstream::control {
namespace {

/// It must read another reduction.
const Reduction& first_input_of(const Reduction& reader, const ReductionRequest& request) {
  return *std::ranges::find(request.reductions, reader.needs.products.front(), &Reduction::name);
}

/// What each number in the array `failure` means.
template <typename Failure>
Json failure_reasons_up_to(Failure last) {
  Json reasons;
  for (int code = 0; code <= static_cast<int>(last); ++code) reasons.push_back(reason_for(static_cast<Failure>(code)));
  return reasons;
}

Json reduction_for_page(const Reduction& reduction, const ReductionRequest& request) {
  const Json settings = reduction.is_operator() ? Json::object() : Json::parse(reduction.settings_json);
  Json described{{"name", reduction.output_name()},
                 {"table", reduction.name},
                 {"input", reduction.needs.products.empty() ? "" : first_input_of(reduction, request).output_name()},
                 {"settings", settings}};
  if (settings.contains("fit")) described["failures"] = failure_reasons_up_to(fitting::PeakStatus::unresolved);
  const crystal::Phase* const phase = crystal::phase_of(*reduction.product);
  if (phase == nullptr) return described;
  described["failures"] = failure_reasons_up_to(crystal::Failure::misfit);
  Json& lines = described["lines"] = Json::array();
  for (const crystal::Line& line : phase->lines()) {
    lines.push_back({{"hkl", line.indices},
                     {"q", 20 * std::numbers::pi * line.start},
                     {"strength", phase->knows_atoms() ? line.strength : 1}});
  }
  return described;
}

HttpResponse answer_reductions_in_force(const Controller::InForce& now) {
  Json body{{"revision", now.revision}, {"reductions", Json::array()}};
  for (const Reduction& reduction : now.request->reductions) {
    if (!reduction.is_share) body["reductions"].push_back(reduction_for_page(reduction, *now.request));
  }
  return {.body = json_text(body)};
}

/// One published row, as a step takes it.
Rows rows_of_kept_pattern(const Patterns& pattern) {
  constexpr std::array<std::string_view, 6> stamps{"frame",     "time",       "exposure",
                                                   "timestamp", "last_frame", "frame_count"};
  Rows rows{.labels = pattern.labels, .unit = pattern.unit};
  for (Array array : pattern.arrays) {
    // In an energy scan each row has an axis of its own.
    if (array.per_frame() && array.dims.size() == 2 && array.dims.back() == array.name) {
      array.dims = {array.name};
      array.shape = {array.shape.back()};
    }
    if (!array.per_frame()) {
      rows.axes.push_back(std::move(array));
    } else if (std::ranges::count(stamps, array.name) > 0) {
      rows.stamps.push_back(std::move(array));
    } else if (array.name.starts_with("value_") || array.name == included_array || array.name == uncorrected_array) {
      rows.notes.push_back(std::move(array));
    } else {
      rows.results.push_back(std::move(array));
    }
  }
  return rows;
}

struct RowToFit {
  live::NewestRow row;
  /// Null for an operator's.
  std::shared_ptr<const live::RowOrigin> origin;
};

std::optional<RowToFit> kept_row_for(const HttpRequest& request, const live::ServedResults& results,
                                     const std::string& name) {
  const std::string text = request.parameter("frame").value_or("");
  const std::optional<std::uint64_t> frame = text_as_number<std::uint64_t>(text);
  if (!frame) throw InputError("frame is '{}'; expected a number", text);
  const live::FrameStretch frames{request.parameter("run").value_or(""), *frame, *frame};

  std::optional<RowToFit> found;
  const auto take = [&](const live::NewestRow& rows, const std::shared_ptr<const live::RowOrigin>& origin) {
    found = {{slice_rows(rows.patterns, 0, 1), rows.wavelength}, origin};
  };
  for (const live::KeptBlock& block : results.store().stretch(name, frames).blocks) {
    block.read(frames, [&](const live::NewestRow& rows) { take(rows, block.memory->origin); });
  }
  if (found || (results.read_all_rows(name, frames, take) && found)) return found;

  // The newest row is there even if no memory is given to the past.
  std::uint64_t version = 0;
  const std::optional<live::NewestRow> newest = results.newest(name, version);
  if (!newest || newest->patterns.id.run != frames.run) return std::nullopt;
  if (find_array(newest->patterns, "frame")->data.as<const std::uint64_t>().front() != *frame) return std::nullopt;
  const auto origins = results.store().origins();
  const auto origin = std::ranges::find(origins, name, [](const auto& one) { return one->output.name; });
  return RowToFit{*newest, origin == origins.end() ? nullptr : *origin};
}

/// A step has the wavelength, and the tables for the errors, of the settings in force.
bool suits_present_step(const RowToFit& kept, const Reduction& input, const Recipe& recipe) {
  const Patterns& pattern = kept.row.patterns;
  const std::optional<double> wavelength = recipe.provenance().wavelength;
  if (wavelength && kept.row.wavelength && find_array(pattern, pose_wavelength_array) == nullptr &&
      std::abs(*kept.row.wavelength / *wavelength - 1) > 1e-9) {
    return false;
  }
  if (!kept.origin || input.is_operator()) return true;
  std::array settings{Json::parse(kept.origin->output.settings_json), Json::parse(input.settings_json)};
  // The first fit turns errors on, and does without them too.
  if (find_array(pattern, "sigma") == nullptr) {
    for (Json& one : settings) one.erase("errors");
  }
  return settings[0] == settings[1];
}

/// Takes a kept pattern through the reduction's own step, as if it were the first. Nothing is published or saved.
HttpResponse answer_fit_of_kept_pattern(const Controller::InForce& now, const live::ServedResults& results,
                                        const HttpRequest& request) {
  const std::string name = request.parameter("name").value_or("");
  const std::vector<Reduction>& reductions = now.request->reductions;
  const auto reduction = std::ranges::find(reductions, name, &Reduction::output_name);
  // Other steps may call a user's function, or keep something.
  if (reduction == reductions.end() || reduction->is_operator() ||
      (crystal::phase_of(*reduction->product) == nullptr && !Json::parse(reduction->settings_json).contains("fit"))) {
    return error_response(404, fmt::format("'{}' is neither a fit nor a lattice", name));
  }
  const Reduction& input = first_input_of(*reduction, *now.request);
  const std::optional<RowToFit> kept = kept_row_for(request, results, input.output_name());
  if (!kept) return error_response(404, "that frame's pattern is no longer kept");
  if (!now.recipe) return error_response(409, "the settings have not been taken up yet");
  if (!suits_present_step(*kept, input, *now.recipe)) {
    return error_response(404, "this frame was reduced with another wavelength or other settings than those in force");
  }
  const live::NewestRow& row = kept->row;

  // One for all, so that a kind of failure is logged once, and not at each look.
  static SeriesContext series;
  const Node& node = *std::ranges::find(now.recipe->graph().nodes, name, &Node::product);
  Patterns made = node.make_step(series)->add(rows_of_kept_pattern(row.patterns)).patterns(name);
  made.id = row.patterns.id;
  made.config = now.revision;
  made.doubts = row.patterns.doubts;
  return {.content_type = "application/octet-stream", .body = *live::encode_newest({std::move(made), row.wavelength})};
}

}  // namespace

void add_answer_routes(const Controller& controller, const ChooseServedResults& choose,
                       std::vector<HttpRoute>& routes) {
  const auto in_force = [&controller](const HttpRequest& request) {
    return controller.in_force(request.parameter("detector").value_or(""));
  };
  routes.push_back({"GET", "/api/live/reductions",
                    [=](const HttpRequest& request) { return answer_reductions_in_force(in_force(request)); }});
  // One at a time, so that any number of pages take one core at most.
  routes.push_back({"GET", "/api/live/fit", [=, turn = std::make_shared<std::mutex>()](const HttpRequest& request) {
                      const std::unique_lock lock(*turn, std::try_to_lock);
                      if (!lock) return error_response(409, "another fit is under way");
                      return answer_fit_of_kept_pattern(in_force(request), *choose(request), request);
                    }});
}

}  // namespace ringstream::control
