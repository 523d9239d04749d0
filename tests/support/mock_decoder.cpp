// Preloaded, this makes the engine fail where it decodes zstd. While the file $DECODER_FAULTS/NAME exists, a call
//   fail-once, fail: runs out of memory;  hang-once, hang: waits until the file `resume` exists.
// The call that finds a file named *-once removes it.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <new>
#include <string>

namespace {

std::string path_of(const std::string& name) { return std::string(std::getenv("DECODER_FAULTS")) + '/' + name; }

bool exists(const std::string& name) { return access(path_of(name).c_str(), F_OK) == 0; }

bool asked_to(const std::string& fault) { return exists(fault) || unlink(path_of(fault + "-once").c_str()) == 0; }

}  // namespace

extern "C" std::size_t ZSTD_decompressDCtx(void* context, void* output, std::size_t room, const void* input,
                                           std::size_t size) {
  if (asked_to("fail")) throw std::bad_alloc();
  if (asked_to("hang")) {
    while (!exists("resume")) usleep(2000);
  }
  // RTLD_NEXT would miss a library that came with a Python extension.
  static void* const library = dlopen("libzstd.so.1", RTLD_LAZY);
  static const auto real = reinterpret_cast<decltype(&ZSTD_decompressDCtx)>(dlsym(library, "ZSTD_decompressDCtx"));
  return real(context, output, room, input, size);
}
