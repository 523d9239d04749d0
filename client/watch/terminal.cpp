#include "client/watch/terminal.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>

namespace ringstream::watch {

bool use_colour() {
  const char* refusal = std::getenv("NO_COLOR");
  return refusal == nullptr || *refusal == '\0';
}

std::string styled(Style style, std::string_view text) {
  constexpr std::array codes{"38;5;245", "1", "38;5;39", "1;32", "1;33", "1;31"};
  if (!use_colour()) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", codes.at(static_cast<std::size_t>(style)), text);
}

std::string harmless(std::string_view text) {
  std::string safe;
  for (const char character : text) {
    const auto code = static_cast<unsigned char>(character);
    const bool ends_c1_control = code >= 0x80 && code < 0xa0 && safe.ends_with('\xc2');
    if (ends_c1_control) safe.pop_back();
    safe += code < 0x20 || code == 0x7f || ends_c1_control ? '?' : character;
  }
  return safe;
}

// Alternate screen, no cursor, and long lines cut off instead of wrapped.
Terminal::Terminal() { std::fputs("\x1b[?1049h\x1b[?25l\x1b[?7l", stdout); }

Terminal::~Terminal() {
  std::fputs("\x1b[0m\x1b[?7h\x1b[?25h\x1b[?1049l", stdout);
  std::fflush(stdout);
}

Shape Terminal::size() {
  winsize window{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_row == 0 || window.ws_col == 0) {
    return {.rows = 24, .columns = 80};
  }
  return {.rows = window.ws_row, .columns = window.ws_col};
}

std::string Terminal::update(Lines lines) {
  std::string out;
  if (const Shape now = size(); now != shown_size_) {
    out = "\x1b[2J";
    shown_.assign(now.rows, {});
    shown_size_ = now;
  }
  lines.resize(shown_size_.rows);
  for (std::size_t row = 0; row < lines.size(); ++row) {
    if (lines[row] != shown_[row]) out += fmt::format("\x1b[{};1H\x1b[2K{}", row + 1, lines[row]);
  }
  shown_ = std::move(lines);
  return out;
}

}  // namespace ringstream::watch
