#include "cli/progress_bar.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

namespace ringstream::cli {

ProgressBar::ProgressBar() : on_terminal_(::isatty(STDERR_FILENO) != 0) {}

ProgressBar::~ProgressBar() {
  if (on_terminal_) std::fputs("\r\x1b[K", stderr);
}

void ProgressBar::show(const FileProgress& progress) {
  const auto now = std::chrono::steady_clock::now();
  if (!on_terminal_ || now < next_) return;
  next_ = now + std::chrono::milliseconds(100);

  constexpr std::size_t width = 20;
  const auto passed = static_cast<double>(progress.done + progress.lost);
  const double fraction = passed / static_cast<double>(progress.expected);
  std::string line =
      fmt::format("[{:<{}}] {:3.0f}% {}/{} frames", std::string(static_cast<std::size_t>(fraction * width), '#'), width,
                  100 * fraction, progress.done + progress.lost, progress.expected);
  if (progress.lost > 0) line += fmt::format(", {} lost", progress.lost);
  if (passed > 0) {
    line += fmt::format(", {:.0f}/s, {:.0f} s left", passed / progress.seconds, progress.seconds * (1 / fraction - 1));
  }
  // A line that wraps cannot be redrawn.
  winsize window{};
  if (::ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 1) {
    line.resize(std::min<std::size_t>(line.size(), window.ws_col - 1));
  }
  std::fputs(("\r" + line + " \x1b[K").c_str(), stderr);
}

}  // namespace ringstream::cli
