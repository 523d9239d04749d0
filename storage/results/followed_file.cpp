#include "storage/results/followed_file.hpp"

#include <fcntl.h>

#include <filesystem>

namespace ringstream {
namespace {

/// About as often as a writer flushes.
constexpr std::chrono::milliseconds followed_file_interval{200};
/// Opening takes long in a file of many series. The next look waits so many times as long.
constexpr int rests_after_opening = 4;
constexpr int most_attempts_to_open = 3;
constexpr std::size_t most_followed_entries = 8;

/// Opening, unlike `stat`, makes a file server tell the present size.
Descriptor open_to_follow(const std::string& path) {
  return Descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

std::chrono::nanoseconds modification_of(const struct stat& status) {
  return std::chrono::seconds(status.st_mtim.tv_sec) + std::chrono::nanoseconds(status.st_mtim.tv_nsec);
}

}  // namespace

FollowedFile::FollowedFile(std::string path) : state_{.path = std::move(path)} {
  look_for_change();
  reopen();
}

FollowedFile::State FollowedFile::refresh() {
  const std::scoped_lock lock(mutex_);
  if (Clock::now() < next_look_) return state_;
  next_look_ = Clock::now() + followed_file_interval;
  const bool has_changed = look_for_change();
  const bool was_settled = std::exchange(is_settled_, !has_changed);
  // What is open can still be read after the file was deleted.
  std::error_code ignored;
  if ((has_changed || !was_settled || !file_) && std::filesystem::exists(state_.path, ignored)) reopen();
  return state_;
}

FollowedFile::State FollowedFile::state() const {
  const std::scoped_lock lock(mutex_);
  return state_;
}

hdf5::ReadLimit FollowedFile::only_itself() const {
  return hdf5::ReadLimit([this](const std::string& name) { return name == state_.path; });
}

bool FollowedFile::look_for_change() {
  Descriptor found = open_to_follow(state_.path);
  if (!found.valid() && descriptor_.valid()) {
    // `reduce --overwrite` gives a file its name at the end.
    std::error_code ignored;
    const std::string moved =
        std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", descriptor_.get()), ignored);
    found = open_to_follow(moved);
    if (found.valid()) state_.path = moved;
  }
  struct stat now{};
  if (!found.valid() || ::fstat(found.get(), &now) != 0) return false;
  descriptor_ = std::move(found);
  const struct stat before = std::exchange(seen_, now);
  state_.modified = std::chrono::system_clock::time_point(modification_of(now));
  const bool is_another = now.st_dev != before.st_dev || now.st_ino != before.st_ino || now.st_size < before.st_size;
  if (is_another) ++state_.replacements;
  return is_another || now.st_size != before.st_size || modification_of(now) != modification_of(before);
}

void FollowedFile::reopen() {
  const Clock::time_point began = Clock::now();
  const hdf5::ReadLimit limit = only_itself();
  entries_.clear();
  file_.reset();
  ++state_.revision;
  for (int attempt = 1; !file_; ++attempt) {
    try {
      file_.emplace(state_.path);
    } catch (const Error& error) {
      failure_ = error.what();
      // It may have been met in the middle of a flush.
      if (attempt == most_attempts_to_open || !look_for_change()) throw;
    }
  }
  state_.entries = std::make_shared<const std::vector<ResultFile::EntryName>>(file_->entries());
  next_look_ = Clock::now() + followed_file_interval + rests_after_opening * (Clock::now() - began);
}

const ResultEntry& FollowedFile::opened(std::size_t entry) {
  if (const auto found = entries_.find(entry); found != entries_.end()) return found->second;
  for (int attempt = 1;; ++attempt) {
    try {
      return open_entry(entry);
    } catch (const Error&) {
      // An entry that was ended after the file was opened points beyond what HDF5 takes for the file's end.
      const std::uint64_t replacements = state_.replacements;
      if (attempt == most_attempts_to_open || !look_for_change()) throw;
      is_settled_ = false;
      if (state_.replacements != replacements) throw;
    }
    reopen();
  }
}

const ResultEntry& FollowedFile::open_entry(std::size_t entry) {
  if (!file_) throw InputError("{}", failure_);
  if (entry >= file_->entries().size()) throw InputError("{} has no entry {} any more", state_.path, entry + 1);
  if (entries_.size() == most_followed_entries) entries_.clear();
  const Clock::time_point began = Clock::now();
  const ResultEntry& made = entries_.emplace(entry, file_->open(entry)).first->second;
  next_look_ = std::max(next_look_, Clock::now() + rests_after_opening * (Clock::now() - began));
  return made;
}

}  // namespace ringstream
