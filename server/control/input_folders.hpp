#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace ringstream::control {

/// The folders in which a change may name files.
class InputFolders {
 public:
  /// Throws `InputError` for one that is no folder.
  InputFolders(const std::vector<std::string>& configured, const std::filesystem::path& uploads);

  /// A relative path starts from the first configured folder.
  [[nodiscard]] std::string absolute(const std::string& location) const;
  /// Throws `SettingError` unless "FILE" or "FILE::DATASET" is a plain file in one of the folders once symbolic links
  /// are followed, and so is every file that HDF5 would go on to.
  void check(const std::string& field, const std::string& location) const;

 private:
  [[nodiscard]] bool contain(const std::filesystem::path& file) const;

  /// The uploads come last.
  std::vector<std::filesystem::path> folders_;
};

}  // namespace ringstream::control
