#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <utility>

#include "core/errors.hpp"

namespace ringstream::hdf5 {

/// HDF5's `hid_t`, named here so that our headers do without hdf5.h.
using Id = std::int64_t;

/// Held around every call into HDF5, which is usually built without thread safety. May be nested. The functions of
/// this folder that take an `Id` expect their caller to hold it. It also keeps HDF5 from printing its errors.
class Lock {
 public:
  Lock();
  ~Lock();
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;

 private:
  std::scoped_lock<std::recursive_mutex> held_;
};

/// A call into HDF5 failed. The text ends with the library's own cause.
class Failure : public IoError {
 public:
  using IoError::IoError;
};

/// Why this thread's last call into HDF5 failed. Any further call forgets it.
std::string last_cause();

/// "1.14.5"
std::string library_version();

/// Returns `result`, or if it is negative throws `Failure` with the text "`what`: cause".
template <typename Result, typename... Args>
Result check(Result result, fmt::format_string<Args...> what, Args&&... args) {
  if (result >= 0) return result;
  const std::string cause = last_cause();
  throw Failure("{}: {}", fmt::format(what, std::forward<Args>(args)...), cause);
}

/// Owns a file, group, dataset, attribute, type, dataspace or property list. Takes the lock to release it.
class Handle {
 public:
  Handle() = default;
  /// A negative `id` makes an empty handle.
  explicit Handle(Id id) : id_(id) {}
  Handle(Handle&& other) noexcept : id_(std::exchange(other.id_, -1)) {}
  Handle& operator=(Handle&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Handle();

  [[nodiscard]] bool valid() const { return id_ >= 0; }
  /// Implicit, so that a handle can be passed to HDF5 as it is.
  operator Id() const { return id_; }

  /// Releases it now and throws `Failure` if that fails, as it can for what was being written.
  void close();

 private:
  Id id_ = -1;
};

/// Owns the result of an HDF5 call, or throws as `check` does.
template <typename... Args>
Handle own(Id id, fmt::format_string<Args...> what, Args&&... args) {
  return Handle(check(id, what, std::forward<Args>(args)...));
}

}  // namespace ringstream::hdf5
