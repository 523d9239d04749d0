#include "transport/source_settings.hpp"

#include "settings/values.hpp"

namespace ringstream {

std::span<const SettingKey> source_keys() {
  using enum SettingKey::Kind;
  // clang-format off
  static constexpr SettingKey keys[] = {
      {.name = "source", .kind = value, .value_name = "ENDPOINT",
       .help = "The detector's socket: tcp://HOST:9999 for Stream V1, tcp://HOST:31001 for V2", .only_once = true,
       .manual = "The detector's PUSH socket: port 9999 for V1, 31001 for V2. Or a relay's copy"},
      {.name = "source_socket", .kind = choice, .value_name = "pull|sub",
       .help = "pull for a PUSH socket such as a detector's, sub for a PUB socket", .preset = "pull",
       .manual = "Our socket: see [the socket](sources.md#the-socket)"},
      {.name = "source_bind", .kind = boolean, .help = "Listen on --source for a sender that connects"},
      {.name = "source_timeout", .kind = integer, .value_name = "SECONDS",
       .help = "Give up a sender whose machine has not answered for this long", .preset = "25", .bounds = {4, 3600},
       .unit = "seconds"},
      {.name = "receiver", .kind = choice, .value_name = "direct|libzmq",
       .help = "What reads the source. libzmq copies each frame once more, and limits only each part of a message",
       .preset = "direct"},
  };
  // clang-format on
  return keys;
}

SettingKey share_source_key() {
  return {.name = "share_source",
          .kind = SettingKey::Kind::boolean,
          .help = "Stay on a source that has another consumer. That one then lacks the messages that come here",
          .manual = "Stay on [a source that has another consumer](sources.md#a-shared-source)"};
}

SourceOptions read_source(const SettingsTable& settings) {
  SourceOptions source{.endpoint = settings.text("source").value_or(""),
                       .subscribe = settings.get<std::string>("source_socket") == "sub",
                       .bind = settings.get<bool>("source_bind"),
                       .timeout = settings.get<std::chrono::seconds>("source_timeout"),
                       .through_libzmq = settings.get<std::string>("receiver") == "libzmq"};
  if (!is_endpoint(source.endpoint, source.bind))
    settings.refuse("source", "the detector's socket, as tcp://HOST:PORT");
  if (source.bind) source.endpoint = bindable(source.endpoint);
  return source;
}

}  // namespace ringstream
