#pragma once

#include <span>

#include "server/service.hpp"

namespace ringstream {

std::span<const SettingKey> saving_keys();

/// With `save` set, saves each series to a file. Adds the metrics and the routes under /api/save in any case.
void add_saving(ServiceParts& parts);

}  // namespace ringstream
