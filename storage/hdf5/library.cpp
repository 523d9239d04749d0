#include "storage/hdf5/library.hpp"

#include <hdf5.h>

#include <string_view>
#include <type_traits>

namespace ringstream::hdf5 {
namespace {

static_assert(std::is_same_v<Id, hid_t>);

thread_local int locks_of_this_thread = 0;

std::recursive_mutex& library_mutex() {
  static auto* const mutex = [] {
    // HDF5's own clean-up at exit crashes on a file that could not be closed, and races with threads still at work.
    H5dont_atexit();
    return new std::recursive_mutex;
  }();
  return *mutex;
}

herr_t keep_deepest_cause(unsigned /*depth*/, const H5E_error2_t* error, void* cause) {
  // A failed search for plugins lies below the error that it explains.
  const bool useful = error->desc != nullptr && *error->desc != '\0' && error->maj_num != H5E_PLUGIN;
  if (useful) *static_cast<std::string*>(cause) = error->desc;
  return 0;
}

/// HDF5 wraps the system's words in a long line of addresses and flags.
std::string shorten_system_error(std::string cause) {
  constexpr std::string_view marker = "error message = '";
  const std::size_t found = cause.find(marker);
  if (found == std::string::npos) return cause;
  const std::size_t start = found + marker.size();
  return fmt::format("{} ({})", cause.substr(start, cause.find('\'', start) - start),
                     cause.substr(0, cause.find_first_of(":,")));
}

bool blames_format_version(const std::string& cause) {
  const auto has = [&](const char* word) { return cause.find(word) != std::string::npos; };
  return has("version") && (has("bad ") || has("unknown ") || has("wrong ")) && !has("'");
}

}  // namespace

Lock::Lock() : held_(library_mutex()) {
  // A thread-safe build keeps this setting for each thread.
  thread_local const herr_t silenced = H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  static_cast<void>(silenced);
  ++locks_of_this_thread;
}

Lock::~Lock() {
  // HDF5 does not free the last error of a thread that ends.
  if (--locks_of_this_thread == 0) H5Eclear2(H5E_DEFAULT);
}

std::string last_cause() {
  std::string cause = "HDF5 gives no cause";
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_DOWNWARD, keep_deepest_cause, &cause);
  if (blames_format_version(cause)) {
    return fmt::format(
        "{}; the file's format is newer than this program's HDF5 {} can read: build it with a newer HDF5", cause,
        library_version());
  }
  return shorten_system_error(std::move(cause));
}

std::string library_version() {
  const Lock lock;
  unsigned major = 0;
  unsigned minor = 0;
  unsigned release = 0;
  H5get_libversion(&major, &minor, &release);
  return fmt::format("{}.{}.{}", major, minor, release);
}

Handle::~Handle() {
  if (!valid()) return;
  const Lock lock;
  H5Idec_ref(id_);
}

void Handle::close() {
  if (!valid()) return;
  const Lock lock;
  check(H5Idec_ref(std::exchange(id_, -1)), "cannot finish writing");
}

}  // namespace ringstream::hdf5
