#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "reduce/engine/engine.hpp"
#include "settings/table.hpp"

namespace ringstream {

struct EngineChoice {
  std::shared_ptr<Engine> engine;
  /// As asked for: 0 means all cores.
  std::size_t threads = 0;
  /// Which engine and why, for a person: "cpu (16 threads, AVX2), because no NVIDIA driver is installed".
  std::string explanation;
};

/// `device` and `threads`.
std::span<const SettingKey> engine_keys();

/// `device` is "auto", "cpu", "cuda", "cuda:N", or a list such as "cuda:0,1". Logs nothing. Throws `InputError` for any
/// other text, and `DeviceError` if a GPU is asked for and cannot be used.
EngineChoice choose_engine(std::string_view device, std::size_t threads);

/// The same from `engine_keys()`. Logs the explanation.
EngineChoice choose_engine(const SettingsTable& settings);

}  // namespace ringstream
