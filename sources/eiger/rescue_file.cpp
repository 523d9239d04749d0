#include "sources/eiger/rescue_file.hpp"

#include <fmt/ranges.h>

#include <filesystem>

#include "core/log.hpp"
#include "core/thread_name.hpp"
#include "storage/recording/recording.hpp"
#include "transport/rescue_folder.hpp"

namespace ringstream {

RescueFile::RescueFile(std::vector<std::string> folders, std::size_t most_waiting_bytes)
    : folders_(std::move(folders)),
      most_waiting_bytes_(most_waiting_bytes),
      paths_{new_rescue_path(folders_.front(), "taken")},
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void RescueFile::append(WireMessage message) {
  const std::scoped_lock lock(mutex_);
  waiting_bytes_ += message.held_bytes();
  waiting_.push_back(std::move(message));
  changed_.notify_all();
}

void RescueFile::finish() {
  const std::scoped_lock lock(mutex_);
  finished_ = true;
  changed_.notify_all();
}

void RescueFile::discard() {
  const std::scoped_lock lock(mutex_);
  finished_ = discarded_ = true;
  changed_.notify_all();
}

bool RescueFile::await_done(std::chrono::milliseconds longest) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, longest, [this] { return done_; });
}

void RescueFile::await_room(std::chrono::milliseconds longest) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, longest,
                    [this] { return failure_ || finished_ || waiting_bytes_ <= most_waiting_bytes_ / 2; });
}

bool RescueFile::strained() const {
  const std::scoped_lock lock(mutex_);
  return failure_ || short_of_room_ || waiting_bytes_ > most_waiting_bytes_;
}

std::string RescueFile::whereabouts() const {
  const std::scoped_lock lock(mutex_);
  const std::string paths = fmt::format("{}", fmt::join(paths_, " and "));
  return failure_ ? fmt::format("{}, but for {} that wait in memory: {}", paths, waiting_.size(), *failure_) : paths;
}

void RescueFile::write_to(const std::string& path) {
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  prepare_rescue_folder(folder);
  RecordingWriter recording(path, false);
  const std::uintmax_t room = std::filesystem::space(folder).available / 2;
  std::uintmax_t written = 0;
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return !waiting_.empty() || finished_; });
    if (discarded_) return;
    if (waiting_.empty()) break;
    // Adding to a deque moves none of its elements.
    const WireMessage& next = waiting_.front();
    lock.unlock();
    recording.append({}, next.parts);
    lock.lock();
    last_path_is_used_ = true;
    failure_.reset();
    written += next.size();
    short_of_room_ = written > room;
    waiting_bytes_ -= next.held_bytes();
    waiting_.pop_front();
    changed_.notify_all();
  }
  lock.unlock();
  recording.close();
}

void RescueFile::run(const std::stop_token& stop) {
  name_this_thread("rescue");
  constexpr std::chrono::seconds retry_interval{2};
  log::Throttle failure_log;
  std::error_code ignored;
  // Only this thread changes the paths, so it reads them without the lock.
  for (std::size_t attempt = 1, attempts_at_stop = 0;; ++attempt) {
    try {
      write_to(paths_.back());
      break;
    } catch (const std::exception& error) {
      failure_log.write(log::Level::error, fmt::format("cannot keep the source's messages: {}", error.what()));
      if (!last_path_is_used_) std::filesystem::remove(paths_.back(), ignored);
      std::unique_lock lock(mutex_);
      if (discarded_ || (finished_ && waiting_.empty())) break;
      if (stop.stop_requested() && ++attempts_at_stop > folders_.size()) {
        log::error("{} messages that were taken from the source are LOST: no folder takes them", waiting_.size());
        break;
      }
      if (attempt % folders_.size() == 0) {
        failure_ = error.what();
        changed_.wait_for(lock, stop, retry_interval, [this] { return discarded_; });
      }
      if (!std::exchange(last_path_is_used_, false)) paths_.pop_back();
      paths_.push_back(new_rescue_path(folders_[attempt % folders_.size()], "taken"));
    }
  }
  std::unique_lock lock(mutex_);
  if (discarded_) {
    lock.unlock();
    for (const std::string& path : paths_) std::filesystem::remove(path, ignored);
    lock.lock();
  }
  waiting_.clear();
  done_ = true;
  changed_.notify_all();
}

}  // namespace ringstream
