#include "pipeline/saving/site.hpp"

namespace ringstream {

std::span<const SettingKey> site_keys() {
  using enum SettingKey::Kind;
  // clang-format off
  static constexpr SettingKey keys[] = {
      {.name = "instrument_name", .kind = value, .value_name = "NAME", .help = "The beamline, as saved files name it",
       .preset = "unknown"},
      {.name = "source_name", .kind = value, .value_name = "NAME", .help = "The facility, as saved files name it",
       .preset = "unknown"},
      {.name = "source_type", .kind = value, .value_name = "TEXT", .help = "NXsource's type",
       .preset = "Synchrotron X-ray Source"},
      {.name = "sample", .kind = value, .value_name = "NAME", .help = "The sample, as saved files name it"},
  };
  // clang-format on
  return keys;
}

nexus::Site read_site(const SettingsTable& settings) {
  return {.instrument_name = settings.get<std::string>("instrument_name"),
          .source_name = settings.get<std::string>("source_name"),
          .source_type = settings.get<std::string>("source_type")};
}

}  // namespace ringstream
