#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace ringstream {

/// Where one run's text files go: those named STEM_..., with one of `endings`. While an earlier run's results are
/// there, the new files wait in the subfolder STEM.incomplete. Failures throw `IoError`.
class TextFolder {
 public:
  /// Makes the folder. Throws `InputError`, also if it has such files already and they may not be overwritten.
  TextFolder(std::filesystem::path folder, std::string stem, const std::set<std::string>& endings, bool overwrite);

  [[nodiscard]] bool has_old_files() const { return !old_files_.empty(); }
  /// Before the first file: they are to wait for `replace_old_files`.
  void hold_back();
  /// Where files are written.
  [[nodiscard]] const std::filesystem::path& path() const { return target_; }
  void write(const std::string& name, std::string_view text);
  /// Old files that got no successor would pass for this run's, so they go to the subfolder STEM.earlier.
  void replace_old_files(const std::set<std::string>& outputs);
  /// Removes what was written.
  void discard() noexcept;

 private:
  [[nodiscard]] bool is_export_of(const std::string& name, const std::set<std::string>& outputs) const;

  std::filesystem::path folder_;
  std::filesystem::path target_;
  std::string stem_;
  bool made_ = false;
  std::set<std::string> old_files_;
  std::vector<std::string> written_;
};

}  // namespace ringstream
