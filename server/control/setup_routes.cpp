#include "server/control/setup_routes.hpp"

#include <mutex>

#include "server/control/setup.hpp"
#include "server/control/zip_archive.hpp"

namespace ringstream::control {
namespace {

constexpr std::size_t largest_setup_archive = std::size_t{256} << 20U;

HttpResponse setup_download(std::string_view name, std::string content_type, std::string body) {
  return {.content_type = std::move(content_type),
          .body = std::move(body),
          .headers = {{"Content-Disposition", fmt::format("attachment; filename=\"{}\"", name)}}};
}

HttpResponse answer_setup(const Setup& setup, const HttpRequest& request) {
  const std::optional<std::string> format = request.parameter("format");
  if (format && format != "toml" && format != "zip") throw InputError("format is '{}'; expected toml or zip", *format);
  if (format != "zip" && setup.files.empty()) return setup_download("setup.toml", "application/toml", setup.toml());
  if (format == "toml")
    throw InputError("the set-up has uploaded files, which a TOML file cannot hold; save it as zip");
  if (request.method == "GET" && !setup.files.empty()) {
    return error_response(403, "uploaded files go only to those who may make changes; ask with POST");
  }

  // One at a time, which bounds the memory and the cores that readers can take.
  static std::mutex packing;
  const std::unique_lock lock(packing, std::try_to_lock);
  if (!lock) return error_response(503, "another set-up is being packed; try again");
  std::string archive = zip_archive({{"setup.toml", setup.toml()}}, setup.files);
  if (archive.size() > largest_setup_archive) {
    throw InputError(
        "the uploads in use pack to over {} MiB; put the largest into an --input-folder, and name them there",
        largest_setup_archive >> 20U);
  }
  return setup_download("setup.zip", "application/zip", std::move(archive));
}

}  // namespace

void add_setup_routes(ServiceParts& parts, Controller& controller, std::vector<std::shared_ptr<ValueJoiner>> joiners) {
  const auto present = [&at_start = parts.settings, &controller, joiners = std::move(joiners)] {
    return Setup(controller.settings(), at_start, controller.uploads(), joiners);
  };
  for (const char* method : {"GET", "POST"}) {
    parts.routes.push_back(
        {method, "/api/setup", [present](const HttpRequest& request) { return answer_setup(present(), request); }});
  }
  parts.routes.push_back({"GET", "/api/setup/notes", [present](const HttpRequest&) {
                            return HttpResponse{.body = json_text({{"notes", present().notes}})};
                          }});
}

}  // namespace ringstream::control
