#pragma once

#include <optional>
#include <string>

#include "transport/message.hpp"
#include "transport/tcp.hpp"

namespace ringstream {

/// Keeps messages in a file without a name, which so ends with the process. For one thread at a time.
class SpillFile {
 public:
  struct Place {
    std::uint64_t offset = 0;
    std::uint64_t bytes = 0;
    std::size_t checksum = 0;
  };

  /// It takes at most `capacity`, and half of what the disk has free beyond `reserve`. Throws `IoError`.
  SpillFile(std::string folder, std::uint64_t capacity, std::uint64_t reserve);

  [[nodiscard]] const std::string& folder() const { return folder_; }
  [[nodiscard]] std::uint64_t used_bytes() const { return used_bytes_; }

  // These throw `IoError`, also for a lack of room and for bytes that have changed.
  Place write(const WireMessage& message);
  [[nodiscard]] SharedMessage read(const Place& place) const;
  void release(const Place& place);

 private:
  void require_room(std::uint64_t bytes) const;
  void write_at(std::uint64_t offset, Bytes bytes) const;

  std::string folder_;
  std::uint64_t capacity_;
  std::uint64_t reserve_;
  tcp::Descriptor file_;
  std::uint64_t end_ = 0;
  std::uint64_t used_bytes_ = 0;
  std::size_t messages_ = 0;
};

/// Whether its files take memory rather than a disk.
bool folder_is_in_memory(const std::string& folder);
bool folders_share_a_disk(const std::string& one, const std::string& other);

}  // namespace ringstream
