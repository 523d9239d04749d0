#include "server/service.hpp"

#include <fmt/ranges.h>

#include <atomic>
#include <thread>

#include "core/errors.hpp"
#include "http/http_server.hpp"
#include "pipeline/engine_choice.hpp"
#include "pipeline/settings/reduction_settings.hpp"
#include "server/control/answers.hpp"
#include "server/control/controller.hpp"
#include "server/control/mask_routes.hpp"
#include "server/control/setup_routes.hpp"
#include "server/control/stretch_background.hpp"
#include "server/detectors/detector_group.hpp"
#include "server/idle_trimmer.hpp"
#include "server/json_bodies.hpp"
#include "server/live/past_routes.hpp"
#include "server/parts.hpp"
#include "settings/values.hpp"
#include "sources/files/value_settings.hpp"

namespace ringstream {
namespace {

/// Checks the daemon's settings and the sources' before anything is made of them.
std::vector<ServedDetector::Declaration> checked_detectors(const SettingsTable& settings) {
  std::vector<ServedDetector::Declaration> declared = ServedDetector::declared_in(settings);
  check_daemon_settings(settings);
  return declared;
}

}  // namespace

class Service::Implementation {
 public:
  Implementation(SettingsTable table, std::span<const ServiceComponent> components,
                 std::vector<std::shared_ptr<OperatorQueue>> operators)
      : table_(std::move(table)), controller_(table_, metrics_.registry(), std::move(operators)) {
    std::vector<HttpRoute> routes = own_routes();
    assemble(components, routes);
    add_control_routes(controller_, access_.mode(), routes);
    http_.emplace(http_listen_.first, http_listen_.second, std::move(routes), access_);
    http_address_ = http_->address();
    std::string source_address;
    try {
      detectors_.prepare_first_plans();
      publisher_->open([this] { return present_status(); });
      source_address = detectors_.start_sources();
    } catch (...) {
      stop();
      throw;
    }
    trimmer_.emplace([this] { return present_status().counts.received; });
    ready_ = true;
    if (access_.mode() == "read_only")
      log::warning("HTTP listens beyond loopback without a token: changes are refused");
    log::info("ready: source {}, publishing on {}, HTTP on http://{}", source_address, publisher_->endpoint(),
              http_address_);
  }

  ~Implementation() { stop(); }

  void stop() {
    std::call_once(stopped_, [this] {
      ready_ = false;
      trimmer_.reset();
      const auto drained_by =
          std::chrono::steady_clock::now() + table_.get<std::chrono::steady_clock::duration>("drain_timeout");
      publisher_->stop_waiting_at(drained_by);
      detectors_.stop(drained_by);
      // Both wait, so they do it side by side.
      const std::jthread closing_http([this] { http_.reset(); });
      publisher_->close();
    });
  }

  void reload() { controller_.reload(); }
  [[nodiscard]] Status status() const { return publisher_->with_history(present_status()); }
  [[nodiscard]] PipelineState pipeline_state() const { return detectors_.pipeline_state(); }
  [[nodiscard]] std::optional<std::string> failure() const {
    if (detectors_.source_failed()) return "the source has failed";
    const PipelineState state = pipeline_state();
    return state.stall || !exit_on_engine_failure_ ? state.stall : state.engine_error;
  }
  [[nodiscard]] std::string publish_endpoint() const { return publisher_->endpoint(); }
  [[nodiscard]] const std::string& http_address() const { return http_address_; }

 private:
  void assemble(std::span<const ServiceComponent> components, std::vector<HttpRoute>& routes) {
    EngineChoice choice = choose_engine(table_);
    ServiceParts parts{table_, choice.engine, routes, metrics_.registry()};
    parts.observer = detectors_.first().metrics;
    for (const ServiceComponent& component : components) component(parts);
    value_source_ = add_values(parts, detectors_.joiners());
    const std::shared_ptr<Saver> saver = add_saving(parts);
    add_live_view(parts,
                  [this](const HttpRequest& request) -> live::Feed& { return detectors_.view_for(request).feed; });
    const auto results_for = [this](const HttpRequest& request) { return detectors_.results_for(request); };
    live::add_past_routes(routes, results_for);
    control::add_answer_routes(controller_, results_for, routes);
    routes.push_back({"POST", "/api/live/background", [this](const HttpRequest& request) {
                        return control::take_stretch_as_background(controller_, detectors_.results(), request);
                      }});
    control::add_mask_routes(parts, controller_, detectors_);
    control::add_setup_routes(parts, controller_, detectors_.joiners());

    engine_ = choice.engine;
    device_ = choice.engine->device();
    metrics_.describe(*choice.engine);
    PipelineOptions options{.threads = choice.threads,
                            .hang_timeout = table_.get<std::chrono::duration<double>>("hang_timeout")};
    // The failure must last until the service's owner has seen it.
    if (exit_on_engine_failure_) options.engine_retry = std::chrono::years(100);
    detectors_.assemble(parts, options, saver, publisher_);
  }

  [[nodiscard]] Status present_status() const {
    const PipelineState pipeline = pipeline_state();
    Status status{.device = pipeline.engine_error ? "cpu" : device_,
                  .config = pipeline.config,
                  .source_shared = detectors_.source_state().shared};
    detectors_.describe(status);
    return status;
  }

  std::vector<HttpRoute> own_routes() {
    return {{"GET", "/metrics", [this](const HttpRequest&) { return answer_metrics(); }},
            {"GET", "/healthz", [this](const HttpRequest&) { return answer_health(); }},
            {"GET", "/livez", [this](const HttpRequest&) { return answer_liveness(); }},
            {"GET", "/readyz", [this](const HttpRequest& request) { return answer_readiness(request); }},
            {"GET", "/api/status", [this](const HttpRequest&) { return answer_status(); }},
            {"POST", "/api/calibrate",
             [this](const HttpRequest& request) { return detectors_.named_by(request).calibrator().answer(request); }},
            {"GET", "/api/live/calibration",
             [this](const HttpRequest& request) { return detectors_.named_by(request).calibrator().describe(); }},
            {"POST", "/api/live/calibration",
             [this](const HttpRequest& request) { return detectors_.named_by(request).calibrator().accept(request); }},
            {"GET", "/api/live/picture/*",
             [this](const HttpRequest& request) { return detectors_.view_for(request).previewer->answer(request); }},
            {"GET", "/api/outputs", [this](const HttpRequest&) { return answer_outputs(); }},
            {"GET", "/api/latest/*", [this](const HttpRequest& request) { return answer_latest(request.path); }}};
  }

  [[nodiscard]] HttpResponse answer_metrics() {
    ServiceMetrics::Readings readings = detectors_.readings();
    readings.subscriber_backlog_bytes = publisher_->backlog_bytes();
    return {.content_type = "text/plain; version=0.0.4; charset=utf-8",
            .body = metrics_.render(*engine_, std::move(readings))};
  }

  [[nodiscard]] HttpResponse answer_health() const {
    if (const auto problem = detectors_.source_state().problem) return plain_text_response(503, *problem);
    for (const Saver* saver : detectors_.savers()) {
      if (const auto hang = saver->hang()) return plain_text_response(503, "degraded: " + *hang);
    }
    return answer_liveness();
  }

  /// Fails only for what a restart mends.
  [[nodiscard]] HttpResponse answer_liveness() const {
    const PipelineState state = pipeline_state();
    if (state.stall) return plain_text_response(503, "stalled: " + *state.stall);
    const auto& error = state.engine_error;
    return error ? plain_text_response(503, "degraded: " + *error) : plain_text_response(200, "ok");
  }

  [[nodiscard]] HttpResponse answer_readiness(const HttpRequest& request) const {
    const std::optional<std::string> required = request.parameter("require");
    if (required && required != "source") throw InputError("require is '{}'; expected source", *required);
    if (!ready_) return plain_text_response(503, "starting or stopping");
    const SourceState source = detectors_.source_state();
    if (source.problem) return plain_text_response(503, *source.problem);
    if (const auto error = pipeline_state().plan_error) {
      return plain_text_response(503, "the settings do not fit the newest series: " + *error);
    }
    if (source.connected_links >= source.links) return plain_text_response(200, "ready");
    return plain_text_response(required ? 503 : 200, fmt::format("waiting for the source: {} of {} links are up",
                                                                 source.connected_links, source.links));
  }

  [[nodiscard]] HttpResponse answer_status() const {
    const SourceState source = detectors_.source_state();
    const PipelineState pipeline = pipeline_state();
    nlohmann::json body = status_json(status());
    body.update({{"instance", publisher_->instance()},
                 {"source", source.address},
                 {"source_left", or_null(source.left ? source.problem : std::nullopt)},
                 {"links", source.links},
                 {"links_connected", source.connected_links},
                 {"publish", publisher_->endpoint()},
                 {"buffered_frames", pipeline.buffered_frames},
                 {"buffered_bytes", pipeline.buffered_bytes},
                 {"engine_error", or_null(pipeline.engine_error)},
                 {"stall", or_null(pipeline.stall)},
                 {"plan_error", or_null(pipeline.plan_error)}});
    detectors_.describe(body);
    return {.body = control::json_text(body)};
  }

  [[nodiscard]] HttpResponse answer_outputs() const {
    std::vector<std::shared_ptr<const Recipe>> recipes = pipeline_state().recipes;
    if (std::ranges::count(recipes, nullptr) > 0) return error_response(404, "the results' shapes are not known yet");
    if (const auto merged = controller_.merged()) recipes.push_back(merged);
    std::vector<std::string> outputs;
    for (const auto& recipe : recipes) {
      for (const OutputDescription& output : recipe->outputs())
        outputs.push_back(patterns_json(output.layout, publisher_->instance()));
    }
    return {.body = fmt::format(R"({{"outputs":[{}]}})", fmt::join(outputs, ","))};
  }

  [[nodiscard]] HttpResponse answer_latest(std::string_view path) const {
    path.remove_prefix(std::string_view("/api/latest/").size());
    if (path.ends_with('/')) path.remove_suffix(1);
    std::set<std::string> names;
    for (const live::LiveStore* store : detectors_.stores()) {
      std::uint64_t version = 0;
      if (const auto newest = store->newest(std::string(path), version)) {
        return {.body = patterns_json(newest->patterns, publisher_->instance())};
      }
      names.merge(store->names_with_results());
    }
    if (names.empty()) return error_response(404, "there is no result yet");
    return error_response(404,
                          fmt::format("there is no result '{}'; expected one of {}", path, fmt::join(names, ", ")));
  }

  const SettingsTable table_;
  const std::vector<ServedDetector::Declaration> declared_ = checked_detectors(table_);
  const bool exit_on_engine_failure_ = table_.get<std::string>("on_engine_failure") == "exit";
  const std::pair<std::string, std::uint16_t> http_listen_ = read_http_address(table_);
  const HttpAccess access_{http_listen_.first, table_};
  std::shared_ptr<Engine> engine_;
  std::string device_;
  std::string http_address_;
  std::atomic<bool> ready_ = false;
  std::once_flag stopped_;

  ServiceMetrics metrics_;
  control::Controller controller_;
  const std::shared_ptr<Publisher> publisher_ = std::make_shared<Publisher>(table_, metrics_.registry());
  DetectorGroup detectors_{declared_, table_, controller_};
  ValueSource value_source_;
  std::optional<HttpServer> http_;
  std::optional<IdleTrimmer> trimmer_;
};

std::span<const SettingGroup> service_groups() {
  static const std::vector<SettingGroup> groups = [] {
    std::vector<SettingGroup> all(live_source_groups().begin(), live_source_groups().end());
    all.insert(all.end(), {{"daemon", daemon_keys()},
                           {"access", access_keys()},
                           {"control", control::control_keys()},
                           {"reductions", reduction_keys()},
                           {"detector_tables", detector_table_key()},
                           {"several_detectors", detector_group_keys()},
                           {"engine", engine_keys()},
                           {"saving", saving_keys()},
                           {"value_places", value_place_keys()},
                           {"values", value_keys()},
                           {"panda", panda_keys()}});
    return all;
  }();
  return groups;
}

std::span<const SettingKey> service_keys() {
  static const std::vector<SettingKey> keys = [] {
    std::vector<SettingKey> all;
    for (const SettingGroup& group : service_groups()) all.insert(all.end(), group.keys.begin(), group.keys.end());
    return all;
  }();
  return keys;
}

std::span<const SettingKey> own_detector_keys() {
  static const std::vector<SettingKey> keys = [] {
    std::vector<SettingKey> all;
    for (const SettingGroup& group : live_source_groups()) all.insert(all.end(), group.keys.begin(), group.keys.end());
    return joined_keys({all, value_place_keys(), reduction_keys()});
  }();
  return keys;
}

Service::Service(const SettingsTable& settings, std::span<const ServiceComponent> components,
                 std::vector<std::shared_ptr<OperatorQueue>> operators)
    : implementation_(std::make_unique<Implementation>(settings, components, std::move(operators))) {}

Service::~Service() = default;

std::string Service::publish_endpoint() const { return implementation_->publish_endpoint(); }

std::string Service::http_address() const { return implementation_->http_address(); }

Status Service::status() const { return implementation_->status(); }

PipelineState Service::pipeline_state() const { return implementation_->pipeline_state(); }

std::optional<std::string> Service::stall() const { return pipeline_state().stall; }
std::optional<std::string> Service::failure() const { return implementation_->failure(); }

void Service::reload() { implementation_->reload(); }

void Service::stop() { implementation_->stop(); }

}  // namespace ringstream
