#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/shape.hpp"

namespace ringstream::watch {

/// Lines of UTF-8 with colour codes, top to bottom.
using Lines = std::vector<std::string>;

enum class Style : std::uint8_t { dim, bold, curve, good, warning, bad };

/// False if the user has set NO_COLOR.
bool use_colour();
std::string styled(Style style, std::string_view text);

/// Without control characters, so that text from the stream cannot steer the terminal.
std::string harmless(std::string_view text);

/// Holds the terminal's alternate screen while it lives.
class Terminal {
 public:
  Terminal();
  ~Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;

  /// In characters.
  static Shape size();

  /// What to print so that the screen shows `lines`. Only lines that have changed are drawn.
  std::string update(Lines lines);

 private:
  Lines shown_;
  Shape shown_size_;
};

}  // namespace ringstream::watch
