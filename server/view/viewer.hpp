#pragma once

#include <memory>
#include <span>
#include <string>

#include "settings/table.hpp"

namespace ringstream::view {

std::span<const SettingKey> viewer_keys();

/// Serves the page for one result file, on threads of its own. It has no route that changes anything.
class Viewer {
 public:
  /// Throws `InputError` if the file is no result or a setting is bad, and `IoError` for a port in use.
  Viewer(const std::string& path, const SettingsTable& settings);
  ~Viewer();
  Viewer(const Viewer&) = delete;
  Viewer& operator=(const Viewer&) = delete;

  /// "127.0.0.1:40123", with the port that was bound.
  [[nodiscard]] std::string address() const;

 private:
  class Implementation;
  std::unique_ptr<Implementation> implementation_;
};

}  // namespace ringstream::view
