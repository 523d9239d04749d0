#pragma once

#include <dlfcn.h>
#include <link.h>

#include <filesystem>

namespace ringstream {

/// That of the program, or of Python's extension. What is installed with either is found from there.
inline std::filesystem::path folder_of_this_code() {
  static const char anchor = 0;
  Dl_info symbol{};
  link_map* object = nullptr;
  const bool in_library =
      dladdr1(&anchor, &symbol, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP) != 0 && *object->l_name != '\0';
  return std::filesystem::weakly_canonical(in_library ? object->l_name : "/proc/self/exe").parent_path();
}

}  // namespace ringstream
