#include "transport/rescue_folder.hpp"

#include <fmt/chrono.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>

namespace ringstream {

std::vector<std::string> default_rescue_folders() {
  std::vector<std::string> folders;
  const char* const state = secure_getenv("XDG_STATE_HOME");
  const char* const home = secure_getenv("HOME");
  if (state != nullptr && state[0] == '/') {
    folders.push_back(fmt::format("{}/ringstream/rescue", state));
  } else if (home != nullptr && home[0] == '/') {
    folders.push_back(fmt::format("{}/.local/state/ringstream/rescue", home));
  }
  folders.push_back(fmt::format("/var/tmp/ringstream-rescue-{}", geteuid()));
  return folders;
}

bool prepare_rescue_folder(const std::string& folder) {
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  return std::filesystem::is_directory(folder, ignored) && access(folder.c_str(), W_OK | X_OK) == 0;
}

std::optional<std::string> read_rescue_folder(const SettingsTable& settings) {
  if (auto given = settings.text("rescue")) {
    if (!prepare_rescue_folder(*given)) settings.refuse("rescue", "a folder that can be written to");
    return given;
  }
  for (const std::string& folder : default_rescue_folders()) {
    if (prepare_rescue_folder(folder)) return folder;
  }
  return std::nullopt;
}

std::string new_rescue_path(const std::string& folder, std::string_view kind) {
  const auto now = std::chrono::system_clock::now();
  const auto microseconds = now.time_since_epoch() / std::chrono::microseconds(1) % 1'000'000;
  return fmt::format("{}/{}-{:%Y%m%dT%H%M%S}.{:06}Z-{}.rsr", folder, kind,
                     fmt::gmtime(std::chrono::system_clock::to_time_t(now)), microseconds, getpid());
}

}  // namespace ringstream
