#include "server/control/zip_archive.hpp"

#include <zip.h>

#include <memory>

#include "core/errors.hpp"

namespace ringstream::control {
namespace {

void add_zip_member(zip_t* archive, const std::string& name, zip_source_t* source) {
  const zip_int64_t index = source == nullptr ? -1 : zip_file_add(archive, name.c_str(), source, ZIP_FL_ENC_UTF_8);
  if (index < 0) {
    zip_source_free(source);
    throw IoError("cannot pack {}: {}", name, zip_strerror(archive));
  }
  constexpr zip_uint32_t quickest = 1;
  zip_set_file_compression(archive, static_cast<zip_uint64_t>(index), ZIP_CM_DEFLATE, quickest);
}

}  // namespace

std::string zip_archive(const std::map<std::string, std::string>& texts,
                        const std::map<std::string, std::filesystem::path>& files) {
  const std::unique_ptr<zip_source_t, void (*)(zip_source_t*)> memory(zip_source_buffer_create(nullptr, 0, 0, nullptr),
                                                                      zip_source_free);
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive(zip_open_from_source(memory.get(), ZIP_TRUNCATE, nullptr),
                                                   zip_discard);
  if (!archive) throw IoError("cannot begin a ZIP file");
  // The archive has taken the memory over, which must outlive it.
  zip_source_keep(memory.get());
  for (const auto& [name, text] : texts) {
    add_zip_member(archive.get(), name, zip_source_buffer(archive.get(), text.data(), text.size(), 0));
  }
  for (const auto& [name, file] : files) {
    add_zip_member(archive.get(), name, zip_source_file(archive.get(), file.c_str(), 0, 0));
  }
  if (zip_close(archive.get()) != 0) throw IoError("cannot pack the files: {}", zip_strerror(archive.get()));
  std::ignore = archive.release();

  zip_stat_t packed{};
  zip_source_stat(memory.get(), &packed);
  std::string bytes(packed.size, '\0');
  if (zip_source_open(memory.get()) != 0 || zip_source_read(memory.get(), bytes.data(), bytes.size()) < 0) {
    throw IoError("cannot read the packed files back");
  }
  return bytes;
}

}  // namespace ringstream::control
