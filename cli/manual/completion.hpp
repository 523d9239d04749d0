#pragma once

#include <span>
#include <string>

#include "cli/command.hpp"

namespace ringstream::cli {

std::string bash_completion(std::span<const Command> commands);
std::string zsh_completion(std::span<const Command> commands);
std::string fish_completion(std::span<const Command> commands);

}  // namespace ringstream::cli
