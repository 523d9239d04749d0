#include "server/relay/spill_file.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <cstdlib>
#include <system_error>

#include "core/errors.hpp"
#include "protocol/text.hpp"

namespace ringstream {
namespace {

std::string last_system_error() { return std::generic_category().message(errno); }

/// A message is stored as the number of its parts, their sizes, and the parts.
std::vector<std::uint64_t> spilled_head_of(const WireMessage& message) {
  std::vector<std::uint64_t> head{message.parts.size()};
  for (const Bytes part : message.parts) head.push_back(part.size());
  return head;
}

std::size_t spilled_checksum_of(const WireMessage& message) {
  std::size_t sum = 0;
  for (const Bytes part : message.parts) sum = 31 * sum + std::hash<std::string_view>{}(as_text(part));
  return sum;
}

/// Nothing if the head does not fit.
std::optional<WireMessage> spilled_message_in(const Buffer& stored) {
  const std::span<const std::uint64_t> words = stored.as<std::uint64_t>();
  if (words.empty() || words.front() == 0 || words.front() >= words.size()) return std::nullopt;
  WireMessage message{.storage = stored};
  Bytes rest = stored.bytes().subspan((1 + words.front()) * sizeof(std::uint64_t));
  for (const std::uint64_t size : words.subspan(1, words.front())) {
    if (size > rest.size()) return std::nullopt;
    message.parts.push_back(rest.first(size));
    rest = rest.subspan(size);
  }
  return message;
}

}  // namespace

SpillFile::SpillFile(std::string folder, std::uint64_t capacity, std::uint64_t reserve)
    : folder_(std::move(folder)), capacity_(capacity), reserve_(reserve) {
  // Not every file system has O_TMPFILE.
  std::string path = folder_ + "/.ringstream-spill-XXXXXX";
  file_ = tcp::Descriptor(mkostemp(path.data(), O_CLOEXEC));
  if (file_.get() < 0) throw IoError("cannot make a file in {}: {}", folder_, last_system_error());
  unlink(path.c_str());
}

void SpillFile::require_room(std::uint64_t bytes) const {
  // Each still takes some 150 bytes of its keeper's memory.
  constexpr std::size_t most_messages = 1'000'000;
  if (messages_ == most_messages) throw IoError("it holds {} messages", most_messages);
  if (used_bytes_ + bytes > capacity_) throw IoError("--spill-size is {} bytes", capacity_);
  struct statfs disk{};
  if (fstatfs(file_.get(), &disk) != 0) throw IoError("{}", last_system_error());
  const std::uint64_t free = disk.f_bavail * static_cast<std::uint64_t>(disk.f_bsize);
  if (free < reserve_ + used_bytes_ + 2 * bytes) throw IoError("the disk has only {} bytes free", free);
}

void SpillFile::write_at(std::uint64_t offset, Bytes bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) throw IoError("{}", last_system_error());
    offset += static_cast<std::size_t>(count);
    bytes = bytes.subspan(static_cast<std::size_t>(count));
  }
}

SpillFile::Place SpillFile::write(const WireMessage& message) {
  const std::vector<std::uint64_t> words = spilled_head_of(message);
  const Bytes head = std::as_bytes(std::span(words));
  require_room(head.size() + message.size());
  Place place{.offset = end_, .bytes = head.size(), .checksum = spilled_checksum_of(message)};
  write_at(place.offset, head);
  for (const Bytes part : message.parts) {
    write_at(place.offset + place.bytes, part);
    place.bytes += part.size();
  }
  end_ += place.bytes;
  used_bytes_ += place.bytes;
  ++messages_;
  return place;
}

SharedMessage SpillFile::read(const Place& place) const {
  const Buffer stored = Buffer::allocate(place.bytes);
  for (std::size_t done = 0; done < stored.size();) {
    const ssize_t count =
        pread(file_.get(), stored.data() + done, stored.size() - done, static_cast<off_t>(place.offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) throw IoError("{}", count < 0 ? last_system_error() : "the file was cut short");
    done += static_cast<std::size_t>(count);
  }
  std::optional<WireMessage> message = spilled_message_in(stored);
  if (!message || spilled_checksum_of(*message) != place.checksum) throw IoError("the file was damaged");
  return std::make_shared<const WireMessage>(std::move(*message));
}

void SpillFile::release(const Place& place) {
  used_bytes_ -= place.bytes;
  if (--messages_ == 0 && ftruncate(file_.get(), 0) == 0) {
    end_ = 0;
    return;
  }
  // Where there are no holes, the room comes back once all is released.
  std::ignore = fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(place.offset),
                          static_cast<off_t>(place.bytes));
}

bool folder_is_in_memory(const std::string& folder) {
  struct statfs disk{};
  return statfs(folder.c_str(), &disk) == 0 && (disk.f_type == TMPFS_MAGIC || disk.f_type == RAMFS_MAGIC);
}

bool folders_share_a_disk(const std::string& one, const std::string& other) {
  struct stat first{};
  struct stat second{};
  return stat(one.c_str(), &first) == 0 && stat(other.c_str(), &second) == 0 && first.st_dev == second.st_dev;
}

}  // namespace ringstream
