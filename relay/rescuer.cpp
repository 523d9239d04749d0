#include "relay/rescuer.hpp"

#include <filesystem>

#include "core/thread_name.hpp"
#include "protocol/stream_label.hpp"
#include "relay/undelivered.hpp"
#include "storage/recording/recording.hpp"
#include "transport/rescue_folder.hpp"

namespace ringstream {

Rescuer::Rescuer(std::vector<std::string> folders)
    : folders_(std::move(folders)), thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Rescuer::take(std::vector<SharedMessage> messages) {
  Lot lot{.messages = std::move(messages)};
  const std::scoped_lock lock(mutex_);
  counts_.messages += lot.messages.size();
  if (lot.messages.empty()) return;
  if (lot.messages.size() == 1 && label_of(lot.messages.front()->parts.front()).kind == StreamLabel::Kind::end) return;
  for (const SharedMessage& message : lot.messages) lot.held_bytes += message->held_bytes();
  counts_.unsaved_bytes += lot.held_bytes;
  lots_.push_back(std::move(lot));
  given_.notify_all();
}

Rescuer::Counts Rescuer::counts() const {
  const std::scoped_lock lock(mutex_);
  return counts_;
}

void Rescuer::run(const std::stop_token& stop) {
  name_this_thread("rescue");
  std::unique_lock lock(mutex_);
  while (given_.wait(lock, stop, [this] { return !lots_.empty(); }) && !stop.stop_requested()) {
    if (!save_oldest(lock, false)) given_.wait_for(lock, stop, std::chrono::seconds(5), [] { return false; });
  }
}

bool Rescuer::finish() {
  thread_ = {};
  std::unique_lock lock(mutex_);
  bool all_saved = true;
  while (!lots_.empty()) all_saved = save_oldest(lock, true) && all_saved;
  return all_saved;
}

bool Rescuer::save_oldest(std::unique_lock<std::mutex>& lock, bool last_attempt) {
  Lot& lot = lots_.front();
  lock.unlock();
  if (!std::exchange(lot.logged, true)) {
    for (const std::string& line : describe_messages(lot.messages)) log::error("undelivered: {}", line);
  }
  const bool saved = write(lot, last_attempt);
  if (!saved && last_attempt) log::error("{} undelivered messages could not be saved whole", lot.messages.size());
  if (saved) lot.messages.clear();
  lock.lock();
  if (!saved && !last_attempt) return false;
  counts_.files += saved ? 1 : 0;
  counts_.unsaved_bytes -= lot.held_bytes;
  lots_.pop_front();
  return saved;
}

bool Rescuer::write(const Lot& lot, bool last_attempt) {
  for (const std::string& folder : folders_) {
    const std::string path = new_rescue_path(folder, "undelivered");
    try {
      prepare_rescue_folder(folder);
      RecordingWriter recording(path, false);
      for (const SharedMessage& message : lot.messages) recording.append({}, message->parts);
      recording.close();
      log::error("they are saved in {}; `ringstream simulate` sends that file to a writer", path);
      return true;
    } catch (const std::exception& error) {
      if (last_attempt) {
        log::error("{}", error.what());
        continue;
      }
      std::error_code ignored;
      std::filesystem::remove(path, ignored);
      failure_log_.write(log::Level::error, fmt::format("undelivered messages stay in memory until {} takes them: {}",
                                                        folder, error.what()));
    }
  }
  return false;
}

}  // namespace ringstream
