#pragma once

#include <optional>
#include <string>
#include <string_view>

/// The pieces of ZMTP that senders and receivers share. Those that read throw `InputError`.
namespace ringstream::zmtp {

inline constexpr std::size_t greeting_bytes = 64;
inline constexpr std::size_t version_at = 10;
inline constexpr std::size_t longest_command = 4096;

/// As far as these first bytes of a greeting tell.
bool may_be_version_3(std::string_view greeting);
void require_no_security(std::string_view greeting);

struct FrameHead {
  /// Of the head itself.
  std::size_t length = 0;
  std::size_t size = 0;
  bool more = false;
  bool command = false;
};

/// Nothing if more bytes must come first.
std::optional<FrameHead> read_frame_head(std::string_view input);
/// The same for ZeroMQ 2.
std::optional<FrameHead> read_version_1_head(std::string_view input);
std::string frame_head(std::size_t size, bool more, bool command);
std::string command_frame(std::string_view name, std::string_view data);

/// Removes from `rest` a length of `length_bytes` and that much text, and returns the text.
std::string_view take_counted(std::string_view& rest, std::size_t length_bytes);
std::string short_property(std::string_view name, std::string_view value);
/// Names are compared without regard to case.
std::optional<std::string_view> property_in(std::string_view properties, std::string_view name);

/// Empty unless the command is a PING.
std::string answer_to_heartbeat(std::string_view name, std::string_view data);

}  // namespace ringstream::zmtp
