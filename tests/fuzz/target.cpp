#include "tests/fuzz/target.hpp"

#include <sys/mman.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

#include <fstream>

#include "core/errors.hpp"
#include "protocol/text.hpp"

namespace ringstream::fuzz {
namespace {

constexpr std::string_view part_marker = "\n--\n";

}  // namespace

const std::vector<Target>& all_targets() {
  static const std::vector<Target> targets = [] {
    std::vector<Target> all;
    for (const auto& some : {stream_targets(), chunk_targets(), published_targets(), zmtp_targets(), image_targets(),
                             text_targets(), web_socket_targets(), pva_targets(), panda_targets()}) {
      all.insert(all.end(), some.begin(), some.end());
    }
    return all;
  }();
  return targets;
}

void require(bool promise, std::source_location where) {
  if (!promise) throw std::logic_error(fmt::format("the promise at {}:{} is broken", where.file_name(), where.line()));
}

void require_json(const std::string& text) { require(text.empty() || nlohmann::json::accept(text)); }

std::string joined_parts(std::span<const Buffer> parts) {
  std::string joined;
  for (const Buffer& part : parts)
    joined.append(&part == parts.data() ? "" : part_marker).append(as_text(part.bytes()));
  return joined;
}

std::vector<Buffer> split_parts(Bytes input) {
  std::vector<Buffer> parts;
  for (std::string_view rest = as_text(input);;) {
    const std::size_t end = rest.find(part_marker);
    parts.push_back(Buffer::copy_of(bytes_of(rest.substr(0, end))));
    if (end == std::string_view::npos) return parts;
    rest.remove_prefix(end + part_marker.size());
  }
}

std::string little_endian(std::uint64_t value, std::size_t bytes) {
  std::string text;
  for (std::size_t index = 0; index < bytes; ++index) text += static_cast<char>(value >> (8 * index));
  return text;
}

MemoryFile::MemoryFile(Bytes content) : descriptor_(memfd_create("input", MFD_CLOEXEC)) {
  require(std::cmp_equal(write(descriptor_, content.data(), content.size()), content.size()));
}

MemoryFile::~MemoryFile() { close(descriptor_); }

std::string MemoryFile::path() const { return fmt::format("/proc/self/fd/{}", descriptor_); }

std::string MemoryFile::content() const {
  std::ifstream file(path(), std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace ringstream::fuzz
