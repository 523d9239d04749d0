#include "cli/command.hpp"

#include <algorithm>
#include <utility>

namespace ringstream::cli {
namespace {

constinit const Registration* last_registration = nullptr;

}  // namespace

Registration::Registration(Describe describe) noexcept
    : describe_(describe), previous_(std::exchange(last_registration, this)) {}

std::vector<Command> Registration::commands() {
  std::vector<Command> all;
  for (const Registration* entry = last_registration; entry != nullptr; entry = entry->previous_) {
    all.push_back(entry->describe_());
  }
  std::ranges::sort(all, {}, &Command::name);
  return all;
}

}  // namespace ringstream::cli
