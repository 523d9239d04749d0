#include "storage/recording/recording.hpp"

#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <array>
#include <bit>
#include <filesystem>
#include <limits>
#include <system_error>

#include "core/errors.hpp"

namespace ringstream {
namespace {

static_assert(std::endian::native == std::endian::little, "the structures below are written as they lie in memory");

constexpr std::array<char, 8> recording_magic{'\x89', 'R', 'S', 'R', '\r', '\n', '\x1a', '\n'};
constexpr std::uint32_t recording_version = 1;

struct RecordingHead {
  std::array<char, 8> magic{};
  std::uint32_t version = 0;
  std::uint32_t reserved = 0;
  std::int64_t began_unix_ns = 0;
};

/// Followed by the size of each part, then by the parts.
struct RecordedMessageHead {
  /// Of the rest of this head and the sizes. It tells a message from the zeros that a power cut can leave.
  std::uint32_t checksum = 0;
  std::uint32_t parts = 0;
  std::int64_t arrival_ns = 0;
};

static_assert(sizeof(RecordingHead) == 24 && sizeof(RecordedMessageHead) == 16);

template <typename Head>
Bytes bytes_of_head(const Head& head) {
  return std::as_bytes(std::span(&head, 1));
}

std::uint32_t recorded_checksum(const RecordedMessageHead& head, Bytes sizes) {
  uLong sum = 0;
  for (const Bytes bytes : {bytes_of_head(head).subspan(sizeof head.checksum), sizes}) {
    sum = crc32_z(sum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  }
  return static_cast<std::uint32_t>(sum);
}

[[noreturn]] void refuse_existing_recording(const std::string& path) {
  throw InputError("{} exists already; choose another name, or replace it with --overwrite", path);
}

}  // namespace

bool is_recording(const std::string& path) {
  const std::unique_ptr<std::FILE, RecordingCloser> file(std::fopen(path.c_str(), "rbe"));
  std::array<char, 8> magic{};
  return file && std::fread(magic.data(), magic.size(), 1, file.get()) == 1 && magic == recording_magic;
}

void RecordingWriter::check_target(const std::string& path, bool overwrite) {
  const bool exists = access(path.c_str(), F_OK) == 0;
  if (exists && !overwrite) refuse_existing_recording(path);
  const std::filesystem::path written = exists ? path : (std::filesystem::path(path).parent_path() / ".").string();
  if (access(written.c_str(), W_OK) != 0) throw InputError("cannot write {}: {}", path, system_error_text(errno));
}

RecordingWriter::RecordingWriter(std::string path, bool overwrite)
    : path_(std::move(path)), file_(std::fopen(path_.c_str(), overwrite ? "wbe" : "wbxe")) {
  if (!file_ && errno == EEXIST) refuse_existing_recording(path_);
  if (!file_) throw InputError("cannot write {}: {}", path_, system_error_text(errno));
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  write(bytes_of_head(
      RecordingHead{.magic = recording_magic, .version = recording_version, .began_unix_ns = now.count()}));
  flush();
}

void RecordingWriter::write(Bytes bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), bytes.size(), 1, file_.get()) != 1) {
    throw IoError("cannot write {}: {}; the messages so far can be replayed", path_, system_error_text(errno));
  }
}

void RecordingWriter::flush() {
  if (std::fflush(file_.get()) != 0) {
    throw IoError("cannot write {}: {}; the messages so far can be replayed", path_, system_error_text(errno));
  }
}

void RecordingWriter::append(std::chrono::nanoseconds arrival, std::span<const Bytes> parts) {
  std::vector<std::uint64_t> sizes;
  sizes.reserve(parts.size());
  for (const Bytes part : parts) sizes.push_back(part.size());
  RecordedMessageHead head{.parts = static_cast<std::uint32_t>(parts.size()), .arrival_ns = arrival.count()};
  head.checksum = recorded_checksum(head, std::as_bytes(std::span(sizes)));
  write(bytes_of_head(head));
  write(std::as_bytes(std::span(sizes)));
  for (const Bytes part : parts) write(part);
  flush();
}

void RecordingWriter::close() {
  // A pipe cannot be synchronised, and need not be.
  const bool synchronised = fsync(fileno(file_.get())) == 0 || errno == EINVAL;
  if (!synchronised || std::fclose(file_.release()) != 0) {
    throw IoError("cannot finish {}: {}", path_, system_error_text(errno));
  }
}

RecordingReader::RecordingReader(std::string path) : path_(std::move(path)), file_(std::fopen(path_.c_str(), "rbe")) {
  struct stat status{};
  if (!file_ || fstat(fileno(file_.get()), &status) != 0) {
    throw InputError("cannot read {}: {}", path_, system_error_text(errno));
  }
  size_ = status.st_size;
  RecordingHead head;
  if (size_ < sizeof head || std::fread(&head, sizeof head, 1, file_.get()) != 1 || head.magic != recording_magic) {
    throw InputError("{} is not a recording: it lacks the head that `ringstream record` writes", path_);
  }
  if (head.version != recording_version) {
    throw InputError("{} is a recording of version {}; this program reads version {}", path_, head.version,
                     recording_version);
  }
  position_ = sizeof head;
}

Buffer RecordingReader::read(std::uint64_t size) {
  if (size > size_ - position_) throw IoError("is cut short");
  Buffer bytes = Buffer::allocate(size);
  if (size > 0 && std::fread(bytes.data(), size, 1, file_.get()) != 1) throw IoError("cannot be read");
  position_ += size;
  return bytes;
}

RecordedMessage RecordingReader::read_message() {
  RecordedMessageHead head;
  std::ranges::copy(read(sizeof head).bytes(), reinterpret_cast<std::byte*>(&head));
  const Buffer sizes = read(std::uint64_t{head.parts} * sizeof(std::uint64_t));
  if (head.parts == 0 || head.arrival_ns < 0 || head.checksum != recorded_checksum(head, sizes.bytes())) {
    throw IoError("is damaged");
  }
  RecordedMessage message{.arrival = std::chrono::nanoseconds(head.arrival_ns)};
  for (const std::uint64_t size : sizes.as<std::uint64_t>()) message.parts.push_back(read(size));
  return message;
}

std::optional<RecordedMessage> RecordingReader::next() {
  if (position_ == size_ || !damage_.empty()) return std::nullopt;
  const std::uint64_t start = position_;
  try {
    return read_message();
  } catch (const IoError& error) {
    damage_ = fmt::format("{} {} in the message that starts at byte {}", path_, error.what(), start);
    return std::nullopt;
  }
}

}  // namespace ringstream
