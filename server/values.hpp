#pragma once

#include <span>

#include "server/service.hpp"

namespace ringstream {

std::span<const SettingKey> value_keys();

/// Joins values from a ZeroMQ socket, from /api/values and from the images' user data to their frames.
void add_values(ServiceParts& parts);

}  // namespace ringstream
