#include "storage/nexus/file_sync.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "core/errors.hpp"

namespace ringstream {

FileSync::FileSync(const Descriptor& folder, const Descriptor& file, std::string path)
    : folder_(::openat(folder.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC)),
      file_(::fcntl(file.get(), F_DUPFD_CLOEXEC, 0)),
      path_(std::move(path)) {
  if (!file_.valid()) failure_ = errno;
}

void FileSync::sync(std::uint64_t size) {
  const std::scoped_lock lock(syncing_);
  rethrow_failure();
  sync_unless_unsupported(file_, ::fdatasync);
  // The name needs it once. A drop box can be written but not opened.
  if (const Descriptor folder = std::move(folder_); folder.valid()) sync_unless_unsupported(folder, ::fsync);
  rethrow_failure();
  synced_size_ = std::max(size, synced_size_.load());
}

void FileSync::rethrow_failure() const {
  if (failure_ != 0) throw IoError("cannot write {}: {}", path_, system_error_text(failure_));
}

void FileSync::sync_unless_unsupported(const Descriptor& what, int (*call)(int)) {
  if (call(what.get()) != 0 && errno != EINVAL) failure_ = errno;
}

}  // namespace ringstream
