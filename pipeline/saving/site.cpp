#include "pipeline/saving/site.hpp"

#include <array>

namespace ringstream {

std::span<const SettingKey> site_keys() {
  using Kind = SettingKey::Kind;
  static constexpr std::array<SettingKey, 4> keys{{
      {"instrument_name", Kind::value, "NAME", "The beamline, as saved files name it"},
      {"source_name", Kind::value, "NAME", "The facility, as saved files name it"},
      {"source_type", Kind::value, "TEXT", "NXsource's type (default: Synchrotron X-ray Source)"},
      {"sample", Kind::value, "NAME", "The sample, as saved files name it"},
  }};
  return keys;
}

nexus::Site read_site(const SettingsTable& settings) {
  const nexus::Site defaults;
  return {.instrument_name = settings.text("instrument_name").value_or(defaults.instrument_name),
          .source_name = settings.text("source_name").value_or(defaults.source_name),
          .source_type = settings.text("source_type").value_or(defaults.source_type)};
}

}  // namespace ringstream
