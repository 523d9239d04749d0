#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <string_view>

#include "server/saving/name_template.hpp"

namespace ringstream {

/// Where and as what the next series is saved: what the control system may change.
struct SaveTarget {
  static constexpr std::string_view default_name = "series_{series:06}.h5";

  bool enabled = true;
  /// Below the folder of `--save`.
  std::string folder;
  NameTemplate name{std::string(default_name)};
  std::string sample;
  /// A JSON object.
  std::string metadata_json = "{}";
  /// Series go on in one file.
  bool append = false;

  /// Whether a file that is appended to can go on under `next`.
  [[nodiscard]] bool continues_in(const SaveTarget& next) const {
    return next.append && folder == next.folder && name.text() == next.name.text() && sample == next.sample;
  }
};

/// `patch` is a JSON merge patch, in which null restores what `initial` has. Throws `InputError`.
SaveTarget patch_save_target(SaveTarget target, std::string_view patch, const SaveTarget& initial);

nlohmann::json save_target_json(const SaveTarget& target);

}  // namespace ringstream
