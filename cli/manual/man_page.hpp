#pragma once

#include <span>
#include <string>

#include "cli/command.hpp"

namespace ringstream::cli {

/// ringstream(1), in roff.
std::string man_page(std::span<const Command> commands);

}  // namespace ringstream::cli
