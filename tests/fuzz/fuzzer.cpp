// The libFuzzer program: `fuzzer --target=NAME [OPTION...] CORPUS`. scripts/fuzz runs it.

#include <cstdlib>

#include "core/log.hpp"
#include "tests/fuzz/cases.hpp"
#include "tests/fuzz/target.hpp"

namespace {

const ringstream::fuzz::Target* chosen_target = nullptr;

void write_seeds(const std::filesystem::path& folder) {
  std::size_t number = 0;
  for (const std::string& seed : chosen_target->seeds()) {
    std::ofstream(folder / fmt::format("seed_{}", number++), std::ios::binary) << seed;
  }
}

}  // namespace

/// libFuzzer passes over options with two dashes. `--seeds=FOLDER` fills that folder; without a target, all are listed.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  ringstream::log::set_level(ringstream::log::Level::error);
  for (const std::string_view argument : std::span(*arguments, static_cast<std::size_t>(*count))) {
    const std::string_view value = argument.substr(argument.find('=') + 1);
    for (const auto& target : ringstream::fuzz::all_targets()) {
      if (argument.starts_with("--target=") && value == target.name) chosen_target = &target;
    }
    if (argument.starts_with("--seeds=") && chosen_target != nullptr) write_seeds(value);
  }
  if (chosen_target != nullptr) return 0;
  for (const auto& target : ringstream::fuzz::all_targets()) fmt::print("{}\n", target.name);
  std::exit(*count == 1 ? EXIT_SUCCESS : EXIT_FAILURE);
}

extern "C" int LLVMFuzzerTestOneInput(const std::byte* data, std::size_t size) {
  chosen_target->run({data, size});
  return 0;
}
