#include "server/control/zip_archive.hpp"

#include <zlib.h>

#include <ctime>

#include "core/errors.hpp"

namespace ringstream::control {
namespace {

/// Little-endian, as this machine is.
template <typename Field, typename... Numbers>
void append_zip_fields(std::string& bytes, Numbers... numbers) {
  for (const Field field : {static_cast<Field>(numbers)...}) {
    bytes.append(reinterpret_cast<const char*>(&field), sizeof field);
  }
}

}  // namespace

void ZipArchive::add(std::string_view name, std::string_view contents) {
  const auto* const plain = reinterpret_cast<const Bytef*>(contents.data());
  uLongf size = compressBound(contents.size());
  std::string wrapped(size, '\0');
  if (compress2(reinterpret_cast<Bytef*>(wrapped.data()), &size, plain, contents.size(), Z_BEST_SPEED) != Z_OK) {
    throw Error("cannot compress {}", name);
  }
  // ZIP has the stream without zlib's two bytes before it and four after.
  const std::string_view packed = std::string_view(wrapped).substr(2, size - 6);

  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  constexpr int version = 20;
  std::string header;
  append_zip_fields<std::uint16_t>(header, version, 0, Z_DEFLATED,
                                   local.tm_hour * 2048 + local.tm_min * 32 + local.tm_sec / 2,
                                   (local.tm_year - 80) * 512 + (local.tm_mon + 1) * 32 + local.tm_mday);
  append_zip_fields<std::uint32_t>(header, crc32_z(0, plain, contents.size()), packed.size(), contents.size());
  append_zip_fields<std::uint16_t>(header, name.size(), 0);

  directory_ += "PK\1\2";
  append_zip_fields<std::uint16_t>(directory_, version);
  directory_ += header;
  // No comment, the first disk, no attributes, and where the member begins.
  append_zip_fields<std::uint16_t>(directory_, 0, 0, 0);
  append_zip_fields<std::uint32_t>(directory_, 0, members_.size());
  directory_ += name;
  members_.append("PK\3\4").append(header).append(name).append(packed);
  ++count_;
}

std::string ZipArchive::finish() && {
  const std::size_t directory_start = members_.size();
  members_.append(directory_).append("PK\5\6");
  append_zip_fields<std::uint16_t>(members_, 0, 0, count_, count_);
  append_zip_fields<std::uint32_t>(members_, directory_.size(), directory_start);
  append_zip_fields<std::uint16_t>(members_, 0);
  return std::move(members_);
}

}  // namespace ringstream::control
