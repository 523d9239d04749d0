#include "pipeline/saving/text_folder.hpp"

#include <algorithm>

#include "core/errors.hpp"
#include "core/log.hpp"
#include "storage/nexus/new_file.hpp"

namespace ringstream {
namespace {

void move_text_file(const std::string& name, const std::filesystem::path& from, const std::filesystem::path& to) {
  std::error_code error;
  std::filesystem::create_directories(to, error);
  if (!error) std::filesystem::rename(from / name, to / name, error);
  if (error) throw IoError("cannot move {} to {}: {}", (from / name).string(), to.string(), error.message());
}

bool is_only_numbering(std::string_view text) { return text.find_first_not_of("0123456789_") == std::string::npos; }

}  // namespace

TextFolder::TextFolder(std::filesystem::path folder, std::string stem, const std::set<std::string>& endings,
                       bool overwrite)
    : folder_(folder.empty() ? "." : std::move(folder)), target_(folder_), stem_(std::move(stem)) {
  std::error_code error;
  made_ = std::filesystem::create_directories(folder_, error);
  if (error) throw InputError("cannot make the folder {}: {}", folder_.string(), error.message());
  for (const auto& item : std::filesystem::directory_iterator(folder_, error)) {
    std::string name = item.path().filename();
    if (!name.starts_with(stem_ + "_") || !endings.contains(item.path().extension())) continue;
    if (!overwrite) {
      throw InputError("{} exists; choose another name or folder, or pass --overwrite", item.path().string());
    }
    old_files_.insert(std::move(name));
  }
}

void TextFolder::hold_back() {
  target_ = folder_ / (stem_ + ".incomplete");
  std::error_code error;
  std::filesystem::remove_all(target_, error);
  if (!error) std::filesystem::create_directory(target_, error);
  if (error) throw InputError("cannot make the folder {}: {}", target_.string(), error.message());
}

void TextFolder::write(const std::string& name, std::string_view text) {
  NewFile file = NewFile::create(target_ / name, false);
  try {
    file.write(0, std::as_bytes(std::span(text)));
    file.close();
  } catch (const IoError&) {
    // Half a pattern looks like a whole one.
    file.remove();
    throw;
  }
  written_.push_back(name);
}

void TextFolder::replace_old_files(const std::set<std::string>& outputs) {
  for (const std::string& name : written_) {
    move_text_file(name, target_, folder_);
    old_files_.erase(name);
  }
  std::error_code ignored;
  std::filesystem::remove(target_, ignored);

  std::erase_if(old_files_, [&](const std::string& name) { return !is_export_of(name, outputs); });
  if (old_files_.empty()) return;
  const std::filesystem::path earlier = folder_ / (stem_ + ".earlier");
  for (const std::string& name : old_files_) move_text_file(name, folder_, earlier);
  log::info("{} files of an earlier run have no successor, and are moved to {}", old_files_.size(), earlier.string());
}

void TextFolder::discard() noexcept {
  std::error_code ignored;
  for (const std::string& name : written_) std::filesystem::remove(target_ / name, ignored);
  if (target_ != folder_ || made_) std::filesystem::remove(target_, ignored);
}

bool TextFolder::is_export_of(const std::string& name, const std::set<std::string>& outputs) const {
  const std::string rest = std::filesystem::path(name).stem().string().substr(stem_.size());
  if (!is_only_numbering(rest.substr(rest.rfind('_')))) return false;
  if (folder_.filename() == stem_ + "_text") return true;
  // A folder that the user chose may also hold the results of STEM_b.h5.
  return std::ranges::any_of(outputs, [&](const std::string& output) {
    const std::size_t at = rest.find('_' + output + '_');
    return at != std::string::npos && is_only_numbering(rest.substr(0, at) + rest.substr(at + 1 + output.size()));
  });
}

}  // namespace ringstream
