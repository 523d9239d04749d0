#pragma once

#include <chrono>

#include "pipeline/files/reduce_files.hpp"

namespace ringstream::cli {

/// One line on standard error, if that is a terminal. It is wiped at the end.
class ProgressBar {
 public:
  ProgressBar();
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  /// May be called at any rate.
  void show(const FileProgress& progress);

 private:
  bool on_terminal_;
  std::chrono::steady_clock::time_point next_;
};

}  // namespace ringstream::cli
