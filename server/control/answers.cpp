#include "server/control/answers.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <numbers>

#include "products/crystal/cell_fit.hpp"
#include "products/fitting/peak_fit.hpp"
#include "products/graph.hpp"
#include "reduce/recipe/request.hpp"
#include "server/live/topics.hpp"

namespace ringstream::control {
namespace {

/// Under the name that its results have; empty if it reads pixels.
std::string shown_input_of(const Reduction& reader, const ReductionRequest& request) {
  if (reader.needs.products.empty()) return {};
  return std::ranges::find(request.reductions, reader.needs.products.front(), &Reduction::name)->output_name();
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
                 {"input", shown_input_of(reduction, request)},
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

std::optional<live::NewestRow> kept_row_for(const HttpRequest& request, const live::Results& results,
                                            const std::string& name) {
  const std::string text = request.parameter("frame").value_or("");
  std::uint64_t frame = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), frame);
  if (error != std::errc() || end != text.data() + text.size())
    throw InputError("frame is '{}'; expected a number", text);
  const std::string run = request.parameter("run").value_or("");

  std::uint64_t version = 0;
  std::optional<live::NewestRow> found = results.newest(name, version);
  const Array* const number = found ? find_array(found->patterns, "frame") : nullptr;
  if (number != nullptr && found->patterns.id.run == run && number->data.as<const std::uint64_t>().front() == frame) {
    return found;
  }
  return results.row(name, run, frame);
}

/// Takes a kept pattern through the reduction's own step, as a series of its own. Nothing is published or saved.
HttpResponse answer_fit_of_kept_pattern(const Controller::InForce& now, const live::Results& results,
                                        const HttpRequest& request) {
  const std::string name = request.parameter("name").value_or("");
  const std::vector<Reduction>& reductions = now.request->reductions;
  const auto reduction = std::ranges::find(reductions, name, &Reduction::output_name);
  // Other steps may call a user's function, or keep something.
  if (reduction == reductions.end() || reduction->is_operator() ||
      (crystal::phase_of(*reduction->product) == nullptr && !Json::parse(reduction->settings_json).contains("fit"))) {
    return error_response(404, fmt::format("'{}' is neither a fit nor a lattice", name));
  }
  std::optional<live::NewestRow> row = kept_row_for(request, results, shown_input_of(*reduction, *now.request));
  if (!row) return error_response(404, "that frame's pattern is no longer kept");
  if (!now.recipe) return error_response(409, "the settings have not been taken up yet");

  SeriesContext series;
  const Node& node = *std::ranges::find(now.recipe->graph().nodes, name, &Node::product);
  Patterns made = node.make_step(series)->add(rows_of_kept_pattern(row->patterns)).patterns(name);
  made.id = row->patterns.id;
  made.config = now.revision;
  made.doubts = row->patterns.doubts;
  return {.content_type = "application/octet-stream", .body = *live::encode_newest({std::move(made), row->wavelength})};
}

}  // namespace

void add_answer_routes(const Controller& controller, const live::ChooseResults& choose,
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
