#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>

#include "core/descriptor.hpp"

namespace ringstream {

/// Makes a file and its name survive a power cut. It has descriptors of its own, so another thread can wait for the
/// disk while the file's writer goes on, or after that has closed it.
class FileSync {
 public:
  /// `path` is for messages.
  FileSync(const Descriptor& folder, const Descriptor& file, std::string path);

  /// `size` is what the file had when this was asked for. Throws `IoError`.
  void sync(std::uint64_t size);
  [[nodiscard]] std::uint64_t synced_size() const { return synced_size_; }
  /// The system reports a lost write once, so a later sync would seem to succeed.
  void rethrow_failure() const;

 private:
  void sync_unless_unsupported(const Descriptor& what, int (*call)(int));

  Descriptor folder_;
  Descriptor file_;
  std::string path_;
  std::mutex syncing_;
  std::atomic<std::uint64_t> synced_size_ = 0;
  std::atomic<int> failure_ = 0;
};

}  // namespace ringstream
