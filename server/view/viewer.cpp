#include "server/view/viewer.hpp"

#include <unistd.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <deque>
#include <filesystem>

#include "core/log.hpp"
#include "http/http_server.hpp"
#include "protocol/text.hpp"
#include "server/json_bodies.hpp"
#include "server/live/feed.hpp"
#include "server/live/page_routes.hpp"
#include "server/live/past_routes.hpp"
#include "server/view/file_results.hpp"
#include "settings/values.hpp"
#include "storage/hdf5/input_file.hpp"

namespace ringstream::view {
namespace {

/// Also if it cannot be opened, since the reader then says why.
bool may_be_result(const std::string& path) try {
  const hdf5::Lock lock;
  if (!hdf5::is_hdf5_file(path)) return false;
  // While this is open, a writer's flush cannot make the second opening fail.
  const hdf5::Handle file = hdf5::open_input_file(path);
  return is_result_file(path);
} catch (const InputError&) {
  return true;
}

/// Says what to do about the usual mistakes. All else is for the reader to find.
std::string checked_result_path(const std::string& path) {
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(path, error);
  if (error) throw InputError("{}: {}", path, error.message());
  if (is_directory(status)) throw InputError("{} is a folder; name one of the result files in it", path);
  if (!is_regular_file(status)) throw InputError("{} is not a file; name one that reduce or serve --save wrote", path);
  if (std::filesystem::file_size(path, error) == 0) {
    throw InputError("{} is empty; if its series has only just begun, try again", path);
  }
  if (::access(path.c_str(), R_OK) != 0 || may_be_result(path)) return path;
  throw InputError(
      "{} is not a result file of Ringstream. If it holds detector frames, `ringstream reduce FILE --poni CALIBRATION "
      "-o RESULT.h5` makes one, and `ringstream info FILE` says what is in it",
      path);
}

std::size_t place_in_query(const HttpRequest& request, const std::string& name) {
  const auto place = text_as_number<std::size_t>(request.parameter(name).value_or("0"));
  if (!place) throw InputError("expected a whole number for {}, counted from 1", name);
  return *place;
}

/// An entry without an end is being written, or its writer has died.
const char* state_of_viewed_file(const FileStatus& status, const FollowedFile::State& file) {
  if (status.is_closed) return "saved";
  return std::chrono::system_clock::now() - file.modified < std::chrono::seconds(10) ? "growing" : "unclosed";
}

}  // namespace

std::span<const SettingKey> viewer_keys() {
  static const std::array keys{SettingKey{.name = "http",
                                          .kind = SettingKey::Kind::value,
                                          .value_name = "HOST:PORT",
                                          .help = "Where the page is served; port 0 is any free one",
                                          .preset = "127.0.0.1:0"},
                               *std::ranges::find(access_keys(), "allow_host", &SettingKey::name)};
  return keys;
}

class Viewer::Implementation {
 public:
  Implementation(const std::string& path, const SettingsTable& settings) : file_(checked_result_path(path)) {
    const auto [host, port] = read_http_address(settings);
    HttpAccess access(host);
    access.allow_hosts(settings);
    // Of several entries, the others may be whole.
    if (file_.state().entries->size() == 1) file_.read(0, [](const ResultEntry&) {});
    // It is read while the browser starts.
    shown_for(HttpRequest());
    http_.emplace(host, port, routes(), access);
    if (access.mode() != "open") log::warning("the page is served beyond loopback, to all who reach this machine");
  }

  [[nodiscard]] std::string address() const { return http_->address(); }

 private:
  /// What the pages with one choice share.
  struct Shown {
    Shown(FollowedFile& file, const Choice& choice, prometheus::Registry& registry)
        : results(std::make_shared<FileResults>(file, choice)), feed(results, nullptr, registry) {}

    std::shared_ptr<const FileResults> results;
    live::Feed feed;
  };

  std::vector<HttpRoute> routes() {
    std::vector<HttpRoute> all{
        {"GET", "/api/status", [this](const HttpRequest& request) { return answer_status(request); }},
        {.method = "GET",
         .path = "/api/live",
         .socket = [this](const HttpRequest& request, std::shared_ptr<WebSocket> socket) {
           const std::shared_ptr<Shown> shown = shown_for(request);
           WebSocketListener listener = shown->feed.open(std::move(socket));
           // The listener keeps its feed.
           listener.closed = [shown, closed = std::move(listener.closed)] { closed(); };
           return listener;
         }}};
    live::add_page_routes(all);
    live::add_past_routes(all, [this](const HttpRequest& request) { return shown_for(request)->results; });
    return all;
  }

  std::shared_ptr<Shown> shown_for(const HttpRequest& request) {
    const Choice choice{.detector = request.parameter("detector").value_or(""),
                        .entry = place_in_query(request, "entry"),
                        .series = place_in_query(request, "series")};
    const std::scoped_lock lock(mutex_);
    std::erase_if(shown_, [](const auto& one) { return one.second.expired(); });
    std::shared_ptr<Shown> shown = shown_[choice].lock();
    if (shown) return shown;
    shown_[choice] = shown = std::make_shared<Shown>(file_, choice, registry_);
    recent_.push_back(shown);
    if (recent_.size() > kept_without_page) recent_.pop_front();
    return shown;
  }

  HttpResponse answer_status(const HttpRequest& request) {
    const FileStatus status = shown_for(request)->results->status();
    const FollowedFile::State file = file_.state();
    const nlohmann::json answer{
        {"file", std::filesystem::path(file.path).filename().string()},
        {"state", state_of_viewed_file(status, file)},
        {"detector_names", status.detectors},
        {"entries", status.entries},
        {"series", status.series},
        {"shown",
         {{"detector", status.shown.detector}, {"entry", status.shown.entry}, {"series", status.shown.series}}},
        {"reduced", status.reduced},
        {"losses", status.losses},
        {"read", or_null(status.read)},
        {"troubles", status.troubles}};
    return {.body = control::json_text(answer)};
  }

  /// So that a page that is loaded again, or goes back, need not read its entry again.
  static constexpr std::size_t kept_without_page = 2;

  FollowedFile file_;
  prometheus::Registry registry_;
  std::mutex mutex_;
  std::map<Choice, std::weak_ptr<Shown>> shown_;
  std::deque<std::shared_ptr<Shown>> recent_;
  std::optional<HttpServer> http_;
};

Viewer::Viewer(const std::string& path, const SettingsTable& settings)
    : implementation_(std::make_unique<Implementation>(path, settings)) {}

Viewer::~Viewer() = default;

std::string Viewer::address() const { return implementation_->address(); }

}  // namespace ringstream::view
