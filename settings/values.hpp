#pragma once

// The kinds of value that the service's and the relay's settings share: addresses, times and sizes.

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "settings/table.hpp"

namespace ringstream {

/// The host and port to bind for "HOST:PORT", if it is that.
std::optional<std::pair<std::string, std::uint16_t>> parse_http_address(const std::string& address);

/// Whether it is "tcp://HOST:PORT" or "ipc://PATH".
bool is_endpoint(std::string_view endpoint, bool any_port_allowed);
/// With an address for "localhost": ZeroMQ binds to addresses and interfaces, not to host names.
std::string bindable(std::string endpoint);
/// An address to bind, if the key is set. Throws `InputError`.
std::optional<std::string> read_tcp_output(const SettingsTable& settings, std::string_view key);

/// Throws `InputError`.
double read_within(const SettingsTable& settings, std::string_view key, double otherwise, double least, double most);
std::chrono::steady_clock::duration duration_of(double seconds);
/// From 0 to `most`. Throws `InputError`.
std::chrono::steady_clock::duration read_seconds(const SettingsTable& settings, std::string_view key, double otherwise,
                                                 double most);

std::size_t default_buffer_bytes();
/// In bytes, from "500MB" or "4GiB". Throws `InputError`.
std::size_t read_size(const SettingsTable& settings, std::string_view key, std::size_t otherwise);

}  // namespace ringstream
