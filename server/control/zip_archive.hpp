#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ringstream::control {

/// Builds a ZIP file in memory. It and each member must stay below 4 GiB.
class ZipArchive {
 public:
  /// `name` is ASCII, with slashes between folders.
  void add(std::string_view name, std::string_view contents);
  [[nodiscard]] std::size_t size() const { return members_.size(); }
  [[nodiscard]] std::string finish() &&;

 private:
  std::string members_;
  std::string directory_;
  std::size_t count_ = 0;
};

}  // namespace ringstream::control
