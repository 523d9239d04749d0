#include "server/values/values.hpp"

#include <nlohmann/json.hpp>

#include <array>

#include "core/errors.hpp"
#include "server/values/value_joiner.hpp"
#include "server/values/value_socket.hpp"

namespace ringstream {
namespace {

/// The socket's thread uses the joiner, so they live together, and the socket stops first.
struct ValueInputs {
  ValueInputs(std::vector<std::string> expected, std::chrono::duration<double> wait, prometheus::Registry& registry)
      : joiner(std::move(expected), wait, registry) {}

  ValueJoiner joiner;
  std::optional<ValueSocket> socket;
};

std::vector<std::string> expected_value_names(const SettingsTable& settings, const ReductionRequest& request) {
  std::vector<std::string> names = settings.texts("expect_value");
  for (std::string& name : monitor_names(request)) names.push_back(std::move(name));
  for (const std::string& name : names) {
    if (is_value_name(name)) continue;
    throw InputError("'{}' cannot name a beamline value; expected 1 to 64 characters, no space or slash", name);
  }
  return names;
}

}  // namespace

std::span<const SettingKey> value_keys() {
  using Kind = SettingKey::Kind;
  static constexpr std::array<SettingKey, 5> keys{{
      {"values_source", Kind::value, "ENDPOINT", "A ZeroMQ source of beamline values, such as monitors and motors",
       true},
      {"values_socket", Kind::value, "pull|sub", "Our socket for it (default: pull)"},
      {"values_bind", Kind::boolean, "", "Listen at that endpoint instead of connecting to it"},
      {"values_wait", Kind::value, "SECONDS", "How long a frame waits for a late value (default: 0.5)"},
      {"expect_value", Kind::values, "NAME", "A value that every frame should have, as the monitor is"},
  }};
  return keys;
}

void add_values(ServiceParts& parts) {
  constexpr double default_wait = 0.5;
  constexpr double longest_wait = 60;
  const SettingsTable& settings = parts.settings;
  const double wait = settings.number("values_wait").value_or(default_wait);
  if (wait < 0 || wait > longest_wait) settings.refuse("values_wait", "0 to 60 seconds");
  const auto inputs = std::make_shared<ValueInputs>(expected_value_names(settings, *parts.request),
                                                    std::chrono::duration<double>(wait), parts.metrics);
  const std::shared_ptr<ValueJoiner> joiner(inputs, &inputs->joiner);

  const ValueSocketOptions socket{.endpoint = settings.text("values_source").value_or(""),
                                  .subscribe = settings.choice("values_socket", {"pull", "sub"}) == 1U,
                                  .bind = settings.boolean("values_bind").value_or(false)};
  if (settings.has("values_source")) {
    joiner->expect_a_source();
    inputs->socket.emplace(
        socket, [to = joiner.get()](std::string_view message) { to->receive(message, ValueJoiner::Route::zeromq); });
  }

  parts.hooks.annotators.push_back(joiner);
  parts.changes.checks.emplace_back([settings](const auto& request) { expected_value_names(settings, request); });
  parts.changes.listeners.emplace_back(
      [settings, joiner](const auto& request) { joiner->expect(expected_value_names(settings, request)); });
  parts.routes.push_back(
      {"POST", "/api/values", [joiner](const HttpRequest& request) -> HttpResponse {
         const ValueJoiner::Receipt receipt = joiner->receive(request.body, ValueJoiner::Route::http);
         return {.body = fmt::format(R"({{"received":{},"discarded":{}}})", receipt.received, receipt.discarded)};
       }});
  parts.routes.push_back({"GET", "/api/values", [joiner](const HttpRequest&) -> HttpResponse {
                            nlohmann::json state;
                            state["values"] = joiner->standing();
                            return {.body = state.dump()};
                          }});
}

}  // namespace ringstream
