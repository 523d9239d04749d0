#pragma once

#include <span>
#include <string_view>

namespace ringstream::live {

struct PageFile {
  std::string_view name;
  std::string_view content;
};

/// The files of server/live/page, which cmake/EmbedFiles.cmake builds into the program.
std::span<const PageFile> page_files();

}  // namespace ringstream::live
