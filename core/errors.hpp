#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

namespace ringstream {

/// Base of every error of ours. The text names the file, field or frame, and says what was expected.
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

/// Wrong usage, or a setting or input file that cannot be used. Exit status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

/// A file or socket failed while in use.
class IoError : public Error {
 public:
  using Error::Error;
};

/// The GPU is missing, out of memory or has failed.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// The system's words for an `errno`.
inline std::string system_error_text(int number) { return std::generic_category().message(number); }

}  // namespace ringstream
