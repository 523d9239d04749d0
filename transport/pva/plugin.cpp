#include "transport/pva/plugin.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>

#include "core/code_folder.hpp"
#include "core/errors.hpp"

namespace ringstream::pva {
namespace {

Plugin& load_plugin() {
  constexpr std::string_view name = "ringstream-pva.so";
  const std::filesystem::path here = folder_of_this_code();
  const std::filesystem::path installed = here.parent_path() / "lib/ringstream" / name;
  const std::filesystem::path file = exists(here / name) ? here / name : installed;
  if (!exists(file)) {
    throw InputError("pva:// needs {}, which is not there; it is built unless RINGSTREAM_EPICS is OFF", file.string());
  }
  void* const library = dlopen(canonical(file).c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const entry = library != nullptr ? dlsym(library, "ringstream_pva_plugin") : nullptr;
  if (entry == nullptr) throw InputError("cannot load {}: {}", file.string(), dlerror());
  return *reinterpret_cast<Plugin* (*)()>(entry)();
}

}  // namespace

Plugin& plugin() {
  static Plugin& loaded = load_plugin();
  return loaded;
}

bool is_channel_name(std::string_view name) {
  constexpr std::size_t longest = 500;
  const auto is_fit = [](char letter) { return letter > ' ' && letter <= '~'; };
  return !name.empty() && name.size() <= longest && std::ranges::all_of(name, is_fit);
}

}  // namespace ringstream::pva
