#include "transport/source_settings.hpp"

#include <array>

#include "settings/values.hpp"

namespace ringstream {

std::span<const SettingKey> source_keys() {
  using Kind = SettingKey::Kind;
  static constexpr std::array keys{
      SettingKey{"source", Kind::value, "ENDPOINT",
                 "The detector's socket: tcp://HOST:9999 for Stream V1, tcp://HOST:31001 for V2", true},
      SettingKey{"source_socket", Kind::value, "pull|sub",
                 "pull for a PUSH socket such as a detector's, sub for a PUB socket (default: pull)"},
      SettingKey{"source_bind", Kind::boolean, "", "Listen on --source for a sender that connects"},
      SettingKey{"source_timeout", Kind::value, "SECONDS",
                 "Give up a sender whose machine has not answered for this long (default: 25)"},
      SettingKey{"receiver", Kind::value, "direct|libzmq",
                 "What reads the source. libzmq copies each frame once more, and limits only each part of a message "
                 "(default: direct)"},
  };
  return keys;
}

SettingKey share_source_key() {
  return {"share_source", SettingKey::Kind::boolean, "",
          "Stay on a source that has another consumer. That one then lacks the messages that come here"};
}

SourceOptions read_source(const SettingsTable& settings) {
  SourceOptions source{.endpoint = settings.text("source").value_or(""),
                       .subscribe = settings.choice("source_socket", {"pull", "sub"}) == 1U,
                       .bind = settings.boolean("source_bind").value_or(false),
                       .through_libzmq = settings.choice("receiver", {"direct", "libzmq"}) == 1U};
  if (!is_endpoint(source.endpoint, source.bind))
    settings.refuse("source", "the detector's socket, as tcp://HOST:PORT");
  if (source.bind) source.endpoint = bindable(source.endpoint);
  if (const auto seconds = settings.integer("source_timeout", 4, 3600)) source.timeout = std::chrono::seconds(*seconds);
  return source;
}

}  // namespace ringstream
