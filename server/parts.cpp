#include "server/parts.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "client/subscriber.hpp"
#include "core/errors.hpp"
#include "core/memory_limit.hpp"
#include "pipeline/saving/save_target.hpp"
#include "server/json_bodies.hpp"
#include "server/live/feed.hpp"
#include "server/live/page_routes.hpp"
#include "settings/values.hpp"

namespace ringstream {
namespace {

/// Buffers fill only under overload, so one that is too large would show as a kill in the middle of a beamtime.
void require_buffers_to_fit(const SettingsTable& settings) {
  const auto bytes = [&](std::string_view key) { return settings.get<std::size_t>(key); };
  // A further quarter is for frames that wait for earlier ones.
  const std::array<std::pair<std::string_view, std::size_t>, 4> buffers{
      {{"buffer_size", bytes("buffer_size") + bytes("buffer_size") / 4},
       {"subscriber_buffer_size", bytes("subscriber_buffer_size")},
       {"history_size", bytes("history_size")},
       {"lossless_buffer_size", settings.has("lossless") ? bytes("lossless_buffer_size") : 0}}};
  std::size_t total = 0;
  for (const auto& buffer : buffers) total += buffer.second;
  if (total <= memory_limit()) return;
  const auto largest = std::ranges::max(buffers, {}, [](const auto& buffer) { return buffer.second; });
  settings.refuse(largest.first,
                  fmt::format("less: the buffers can take {} MiB together, and this process may use {} MiB",
                              total >> 20U, memory_limit() >> 20U));
}

HttpResponse saving_state(const Saver& saver) {
  const SaveTarget target = saver.target();
  nlohmann::json state{{"enabled", target.enabled},
                       {"folder", target.folder},
                       {"name", target.name.text()},
                       {"sample", target.sample},
                       {"metadata", nlohmann::json::parse(target.metadata_json)},
                       {"append", target.append},
                       {"root", saver.root()},
                       {"last", nullptr}};
  const std::scoped_lock lock(saver.report().mutex);
  state["file"] = or_null(saver.report().open_file);
  if (const std::optional<SaveOutcome>& last = saver.report().last) {
    state["last"] = {{"run", last->run},
                     {"file", or_null(last->file)},
                     {"error", or_null(last->error)},
                     {"one_entry", last->one_entry}};
  }
  return {.body = control::json_text(state)};
}

ValueJoiner::Receipt give_to_joiners(std::span<const std::shared_ptr<ValueJoiner>> joiners, std::string_view message,
                                     ValueJoiner::Route route) {
  ValueJoiner::Receipt worst;
  for (const auto& joiner : joiners) {
    const ValueJoiner::Receipt receipt = joiner->receive(message, route);
    worst = {.received = receipt.received, .discarded = std::max(worst.discarded, receipt.discarded)};
  }
  return worst;
}

}  // namespace

std::span<const SettingKey> daemon_keys() {
  using enum SettingKey::Kind;
  // clang-format off
  static constexpr SettingKey keys[] = {
      {.name = "buffer_size", .kind = size, .value_name = "SIZE", .help = "Memory for compressed frames that wait",
       .preset = "4GiB", .memory_divisor = 4},
      {.name = "overload", .kind = choice, .value_name = "shed|hold",
       .help = "When the buffer is full: drop frames and count them, or hold back the source", .preset = "shed"},
      {.name = "publish", .kind = value, .value_name = "ENDPOINT",
       .help = "Where subscribers connect: tcp://ADDRESS:PORT or ipc://PATH", .preset = default_publish_endpoint},
      {.name = "subscriber_buffer_size", .kind = size, .value_name = "SIZE",
       .help = "Memory for each slow subscriber's backlog", .preset = "1GiB", .memory_divisor = 8},
      {.name = "lossless", .kind = value, .value_name = "ENDPOINT",
       .help = "Where one consumer gets every result; it may hold back the service",
       .manual = "Where [one consumer gets every result](service.md#the-lossless-output): `tcp://ADDRESS:PORT`"},
      {.name = "lossless_buffer_size", .kind = size, .value_name = "SIZE", .help = "Memory for what it has yet to take",
       .preset = "1GiB", .memory_divisor = 8},
      {.name = "live_rate", .kind = number, .value_name = "HZ", .help = "Most messages a second on each live/ topic",
       .preset = "30", .bounds = {0.01, 1000}, .unit = "Hz"},
      {.name = "history_size", .kind = size, .value_name = "SIZE",
       .help = "Memory for the results that the page can go back to", .preset = "256MiB", .memory_divisor = 32},
      {.name = "http", .kind = value, .value_name = "HOST:PORT", .help = "The live view, control, metrics and health",
       .preset = default_http_address},
      {.name = "drain_timeout", .kind = number, .value_name = "SECONDS",
       .help = "Time at shutdown for reducing what has arrived", .preset = "5", .bounds = {0, 3600}, .unit = "seconds"},
      {.name = "on_engine_failure", .kind = choice, .value_name = "cpu|exit",
       .help = "When the GPU fails: go on with the CPU, or finish on it and exit with status 1", .preset = "cpu",
       .manual = "[When the GPU fails](service.md#when-the-gpu-fails): go on with the CPU, or exit for a "
                 "supervisor"},
      {.name = "hang_timeout", .kind = number, .value_name = "SECONDS",
       .help = "A batch that takes longer is a failure of the engine; 0 means no limit", .preset = "60",
       .bounds = {0, 86400}, .unit = "seconds",
       .manual = "A batch that takes longer is such a failure. Correcting operators' timeouts are added; 0 means no limit"},
      {.name = "require_device", .kind = boolean, .help = "Refuse to start with the device left to auto",
       .manual = "Refuses `--device auto`, as the systemd unit does"},
  };
  // clang-format on
  return keys;
}

void check_daemon_settings(const SettingsTable& settings) {
  if (settings.get<bool>("require_device") && settings.get<std::string>("device") == "auto") {
    throw InputError("{} is set, so device must be cuda, cuda:N or cpu; auto could fall back to the CPU",
                     settings.where("require_device"));
  }
  for (const SettingKey& key : joined_keys({daemon_keys(), saving_keys()})) {
    // Reading it checks it against its declaration.
    const bool is_text = key.kind == SettingKey::Kind::value || key.is_repeatable() || key.names_files();
    if (!is_text) std::ignore = settings.find<double>(key);
  }
  if (!read_export_options(settings).formats.empty() && !settings.has("save")) {
    // A file that serves `reduce` too may have `export` for that alone.
    if (settings.from_flag("export")) settings.fail("export", "--export writes inside the folder of --save; add that");
    log::warning("nothing is exported, since save is not set");
  }
  if (!is_endpoint(settings.get<std::string>("publish"), true)) {
    settings.refuse("publish", "tcp://ADDRESS:PORT or ipc://PATH");
  }
  read_tcp_output(settings, "lossless");
  require_buffers_to_fit(settings);
  read_http_address(settings);
}

std::shared_ptr<Saver> add_saving(ServiceParts& parts) {
  const SaveTarget target(parts.settings);
  auto saver = parts.settings.has("save") ? std::make_shared<Saver>(parts.settings, target) : nullptr;
  if (saver) log::info("saving in {}", saver->root());
  const auto add_route = [&](const char* method, const char* path, void (*change)(Saver&, const std::string&)) {
    parts.routes.push_back({method, path, [=](const HttpRequest& request) -> HttpResponse {
                              if (!saver) return error_response(409, "serve was started without --save");
                              change(*saver, request.body);
                              return saving_state(*saver);
                            }});
  };
  add_route("GET", "/api/save", [](Saver&, const std::string&) {});
  add_route("PATCH", "/api/save", [](Saver& files, const std::string& body) { files.patch_target(body); });
  add_route("POST", "/api/save/close", [](Saver& files, const std::string&) { files.close_file(); });
  return saver;
}

void add_live_view(ServiceParts& parts, std::function<live::Feed&(const HttpRequest&)> choose) {
  live::add_page_routes(parts.routes);
  parts.routes.push_back(
      {.method = "GET",
       .path = "/api/live",
       .socket = [choose = std::move(choose)](const HttpRequest& request, std::shared_ptr<WebSocket> socket) {
         return choose(request).open(std::move(socket));
       }});
}

std::vector<std::string> expected_value_names(const SettingsTable& settings, const ReductionRequest& request) {
  std::vector<std::string> names = settings.texts("expect_value");
  for (std::string& name : needed_values(request)) names.push_back(std::move(name));
  for (const std::string& name : names) {
    if (is_value_name(name)) continue;
    throw InputError("'{}' cannot name a beamline value; expected 1 to 64 characters, no space or slash", name);
  }
  return names;
}

std::span<const SettingKey> value_keys() {
  using enum SettingKey::Kind;
  // clang-format off
  static constexpr SettingKey keys[] = {
      {.name = "values_source", .kind = value, .value_name = "ENDPOINT",
       .help = "A source of beamline values, such as monitors and motors: ZeroMQ, or panda://HOST[:PORT]",
       .only_once = true},
      {.name = "values_socket", .kind = choice, .value_name = "pull|sub", .help = "Our ZeroMQ socket for it",
       .preset = "pull"},
      {.name = "values_bind", .kind = boolean,
       .help = "Listen at that endpoint instead of connecting, so that many programs can send"},
      {.name = "values_wait", .kind = number, .value_name = "SECONDS",
       .help = "How long after its arrival a frame waits for a late value", .preset = "0.5", .bounds = {0, 60},
       .unit = "seconds"},
      {.name = "expect_value", .kind = values, .value_name = "NAME",
       .help = "Every frame should have this value, as it should the monitor; may be repeated"},
  };
  // clang-format on
  return keys;
}

std::span<const SettingKey> panda_keys() {
  using enum SettingKey::Kind;
  // clang-format off
  static constexpr SettingKey keys[] = {
      {.name = "panda_count", .kind = choice, .value_name = "series|scan",
       .help = "The PandABox is armed once for each series, or its captures are counted through a whole scan",
       .preset = "series"},
      {.name = "panda_lead", .kind = number, .value_name = "SECONDS",
       .help = "How long before its frame a capture may come, beside the exposure", .preset = "2",
       .bounds = {0.01, 3600}, .unit = "seconds"},
      {.name = "panda_raw", .kind = boolean, .help = "Scale the captures here, which spares the box's processor"},
  };
  // clang-format on
  return keys;
}

ValueSource add_values(ServiceParts& parts, const std::vector<std::shared_ptr<ValueJoiner>>& joiners) {
  parts.routes.push_back(
      {"POST", "/api/values", [joiners](const HttpRequest& request) -> HttpResponse {
         const ValueJoiner::Receipt receipt = give_to_joiners(joiners, request.body, ValueJoiner::Route::http);
         return {.body = fmt::format(R"({{"received":{},"discarded":{}}})", receipt.received, receipt.discarded)};
       }});
  parts.routes.push_back({"GET", "/api/values", [joiner = joiners.front()](const HttpRequest&) -> HttpResponse {
                            nlohmann::json state;
                            state["values"] = joiner->standing();
                            if (const ValueUnits units = joiner->units(); !units.empty()) state["units"] = units;
                            return {.body = control::json_text(state)};
                          }});

  const SettingsTable& settings = parts.settings;
  const ValueSocketOptions socket{.endpoint = settings.text("values_source").value_or(""),
                                  .subscribe = settings.get<std::string>("values_socket") == "sub",
                                  .bind = settings.get<bool>("values_bind")};
  if (!settings.has("values_source")) return {};
  if (socket.endpoint.starts_with(panda::scheme)) {
    if (socket.bind) settings.fail("values_bind", "a PandABox is connected to; leave out values_bind");
    const CaptureQueue::Rules rules{.runs_on = settings.get<std::string>("panda_count") == "scan",
                                    .lead = settings.get<CaptureQueue::Duration>("panda_lead"),
                                    .wait = settings.get<CaptureQueue::Duration>("values_wait")};
    for (const auto& joiner : joiners) joiner->expect_captures(rules);
    return panda::Link(socket.endpoint, settings.get<bool>("panda_raw"), parts.metrics,
                       [joiners](const panda::Event& event) {
                         for (const auto& joiner : joiners) joiner->receive(event);
                       });
  }
  for (const auto& joiner : joiners) joiner->expect_a_source();
  return ValueSocket(
      socket, [joiners](std::string_view message) { give_to_joiners(joiners, message, ValueJoiner::Route::zeromq); });
}

}  // namespace ringstream
