#include "server/control/state_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cerrno>

#include "core/errors.hpp"
#include "core/text_file.hpp"
#include "pipeline/pipeline.hpp"
#include "protocol/text.hpp"

namespace ringstream::control {
namespace {

constexpr int state_version = 1;

void replace_file(const std::filesystem::path& path, std::string_view contents) {
  const std::string draft = path.string() + ".new";
  ::unlink(draft.c_str());
  const Descriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file.valid() || !file.write_at(0, bytes_of(contents)) || ::fsync(file.get()) != 0 ||
      ::rename(draft.c_str(), path.c_str()) != 0) {
    const int cause = errno;
    ::unlink(draft.c_str());
    throw IoError("cannot write {}: {}; nothing was changed", path.string(), system_error_text(cause));
  }
  const Descriptor folder(::open(path.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  ::fsync(folder.get());
}

}  // namespace

StateFolder::StateFolder(const std::optional<std::string>& path) {
  std::error_code error;
  if (!path) {
    // It is made at the first upload, so a service that gets none needs no writable folder.
    const std::filesystem::path temporary = std::filesystem::temp_directory_path(error);
    path_ = std::filesystem::absolute(error ? "/tmp" : temporary) / ("ringstream-" + new_run_name());
    return;
  }
  std::filesystem::create_directories(std::filesystem::path(*path) / "uploads", error);
  if (!error) path_ = std::filesystem::canonical(*path, error);
  if (error) throw InputError("cannot keep state in {}: {}; expected a writable folder", *path, error.message());
  lock_ = Descriptor(::open((path_ / "lock").c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666));
  if (!lock_.valid()) {
    throw InputError("cannot keep state in {}: {}; expected a writable folder", *path, system_error_text(errno));
  }
  // Some network file systems have no locks, which is no reason to stop.
  if (::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw InputError("another service keeps its state in {}; give each a folder of its own", *path);
  }
}

StateFolder::~StateFolder() {
  std::error_code ignored;
  if (!persistent()) std::filesystem::remove_all(path_, ignored);
}

Json StateFolder::load_changes() const {
  const std::string file = changes_file();
  if (std::error_code error; !persistent() || (!std::filesystem::exists(file, error) && !error)) return Json::object();
  const Json state = parse_object(read_text_file(file), "it");
  if (const Json version = state.value("version", Json()); version != state_version) {
    throw InputError("it has version {}; expected {}", json_text(version), state_version);
  }
  if (!state.value("changes", Json()).is_object()) throw InputError("it has no object 'changes'");
  return state["changes"];
}

void StateFolder::save_changes(const Json& changes) const {
  if (!persistent()) return;
  replace_file(changes_file(),
               json_text({{"version", state_version}, {"saved", utc_now()}, {"changes", changes}}, 2) + '\n');
}

std::filesystem::path StateFolder::store_upload(std::string_view name, std::string_view contents) const {
  constexpr std::size_t longest_name = 100;
  std::string plain(name.substr(name.find_last_of("/\\") + 1));
  plain.erase(0, plain.size() - std::min(plain.size(), longest_name));
  const auto unusual = [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '.' && letter != '-'; };
  std::ranges::replace_if(plain, unusual, '_');

  ::mkdir(path_.c_str(), 0700);
  // Others can write where the temporary folder lies.
  if (struct stat status{}; !persistent() && (::lstat(path_.c_str(), &status) != 0 || status.st_uid != ::geteuid())) {
    throw IoError("cannot make the folder {} for uploads; start the service with --state-folder", path_.string());
  }
  ::mkdir(uploads().c_str(), 0777);
  std::filesystem::path file = uploads() / fmt::format("{}_{}", new_run_name(), plain);
  replace_file(file, contents);
  return file;
}

void StateFolder::prune_uploads(const std::set<std::string>& in_use) const {
  constexpr std::size_t unused_kept = 10;
  std::vector<std::pair<std::filesystem::file_time_type, std::filesystem::path>> unused;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(uploads(), error)) {
    if (!in_use.contains(entry.path().filename())) unused.emplace_back(entry.last_write_time(error), entry.path());
  }
  std::ranges::sort(unused);
  for (std::size_t index = 0; index + unused_kept < unused.size(); ++index) {
    std::filesystem::remove(unused[index].second, error);
  }
}

}  // namespace ringstream::control
