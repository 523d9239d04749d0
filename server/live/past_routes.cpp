#include "server/live/past_routes.hpp"

#include <nlohmann/json.hpp>

#include <charconv>

#include "core/errors.hpp"
#include "server/live/topics.hpp"

namespace ringstream::live {
namespace {

std::string required_parameter(const HttpRequest& request, const std::string& name) {
  std::optional<std::string> text = request.parameter(name);
  if (!text) throw InputError("the parameter {} is missing", name);
  return std::move(*text);
}

template <typename T>
T number_in_parameter(std::string_view text, const std::string& name, std::string_view expected) {
  T number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size())
    throw InputError("the parameter {} must be {}", name, expected);
  return number;
}

std::uint64_t frame_parameter(const HttpRequest& request, const std::string& name) {
  return number_in_parameter<std::uint64_t>(required_parameter(request, name), name, "the number of a frame");
}

std::array<double, 2> position_parameter(const HttpRequest& request, const std::string& name) {
  const std::string text = required_parameter(request, name);
  const auto number = [&](std::string_view part) {
    return number_in_parameter<double>(part, name, "one or two numbers");
  };
  const std::size_t comma = text.find(',');
  return {number(text.substr(0, comma)), comma == std::string::npos ? 0 : number(text.substr(comma + 1))};
}

HttpResponse response_in_feed_form(const FeedMessage& message) {
  return {.content_type = "application/octet-stream", .body = *message};
}

HttpResponse answer_past_frame(const Results& results, const HttpRequest& request) {
  const std::string name = required_parameter(request, "name");
  const std::uint64_t frame = frame_parameter(request, "frame");
  const std::optional<NewestRow> row = results.row(name, required_parameter(request, "run"), frame);
  if (row) return response_in_feed_form(encode_newest(*row));
  return error_response(404, fmt::format("frame {} of {} is no longer kept, or was not reduced", frame, name));
}

HttpResponse answer_nearest_frame(const Results& results, const HttpRequest& request) {
  const std::uint64_t wanted = frame_parameter(request, "frame");
  const auto distance = [&](std::uint64_t frame) { return std::max(frame, wanted) - std::min(frame, wanted); };
  const FrameStretch within{required_parameter(request, "run"), frame_parameter(request, "first"),
                            frame_parameter(request, "last")};
  if (wanted < within.first || wanted > within.last) throw InputError("the frame must lie from first to last");
  const std::string name = required_parameter(request, "name");
  std::optional<std::uint64_t> nearest;
  const auto offer = [&](const NewestRow& rows) {
    const Array* const frames = find_array(rows.patterns, "frame");
    if (frames == nullptr || rows.patterns.id.run != within.run) return;
    for (const std::uint64_t frame : frames->data.as<const std::uint64_t>()) {
      if (!nearest || distance(frame) < distance(*nearest)) nearest = frame;
    }
  };
  // Outwards, so that little of a file is read however wide the stretch is.
  bool has_rows = false;
  for (std::uint64_t reach = 1; !has_rows && reach != 0; reach *= 2) {
    const FrameStretch around{within.run, wanted - std::min(reach, distance(within.first)),
                              wanted + std::min(reach, distance(within.last))};
    results.read_rows(name, around, [&](const NewestRow& rows) {
      has_rows = true;
      offer(rows);
    });
    if (around.first == within.first && around.last == within.last) break;
  }
  if (!nearest) return error_response(404, fmt::format("none of frames {} to {} is kept", within.first, within.last));
  return response_in_feed_form(encode_feed_message("nearest", {{"frame", *nearest}}));
}

HttpResponse answer_pixel_frame(const Results& results, const HttpRequest& request) {
  const std::optional<PixelFrame> found = results.frame_at({.map = required_parameter(request, "map"),
                                                            .run = required_parameter(request, "run"),
                                                            .centre = position_parameter(request, "centre"),
                                                            .low = position_parameter(request, "low"),
                                                            .high = position_parameter(request, "high")});
  if (!found) return error_response(404, "no frame is known to lie in that pixel");
  return response_in_feed_form(
      encode_feed_message("pixel", {{"run", found->id.run}, {"frame", found->frame}, {"among", found->among}}));
}

}  // namespace

void add_past_routes(std::vector<HttpRoute>& routes, const ChooseResults& choose) {
  const auto add = [&](const char* path, HttpResponse (*answer)(const Results&, const HttpRequest&)) {
    routes.push_back({"GET", path, [=](const HttpRequest& request) { return answer(*choose(request), request); }});
  };
  add("/api/live/frame", answer_past_frame);
  add("/api/live/nearest", answer_nearest_frame);
  add("/api/live/pixel", answer_pixel_frame);
}

}  // namespace ringstream::live
