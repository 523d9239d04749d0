#include "pipeline/engine_choice.hpp"

#include <array>
#include <charconv>
#include <optional>

#include "core/errors.hpp"
#include "core/log.hpp"
#include "gpu/cuda_engine.hpp"

namespace ringstream {
namespace {

constexpr std::string_view device_spellings = "auto, cpu, cuda or cuda:N";

std::optional<int> cuda_ordinal_of(std::string_view device) {
  constexpr std::string_view prefix = "cuda:";
  if (device == "cuda") return 0;
  if (!device.starts_with(prefix)) return std::nullopt;
  int ordinal = 0;
  const char* const end = device.data() + device.size();
  const auto [stop, error] = std::from_chars(device.data() + prefix.size(), end, ordinal);
  if (error != std::errc{} || stop != end || ordinal < 0) return std::nullopt;
  return ordinal;
}

bool names_a_device(std::string_view device) { return device == "auto" || device == "cpu" || cuda_ordinal_of(device); }

EngineChoice explained_choice(std::shared_ptr<Engine> engine, std::size_t threads, std::string_view cause) {
  std::string explanation = fmt::format("{} ({})", engine->device(), engine->description());
  if (!cause.empty()) explanation += fmt::format(", because {}", cause);
  return {.engine = std::move(engine), .threads = threads, .explanation = std::move(explanation)};
}

EngineChoice best_available_engine(std::size_t threads) {
  std::optional<std::string> obstacle = cuda_unavailable();
  if (!obstacle) {
    try {
      return explained_choice(make_cuda_engine(0, threads), threads, "a GPU was found");
    } catch (const DeviceError& error) {
      obstacle = error.what();
    }
  }
  return explained_choice(make_cpu_engine(threads), threads, *obstacle);
}

}  // namespace

std::span<const SettingKey> engine_keys() {
  static constexpr std::array keys{
      SettingKey{"device", SettingKey::Kind::value, "auto|cpu|cuda[:N]",
                 "Where frames are reduced (default: auto, which takes a GPU if there is one)"},
      SettingKey{"threads", SettingKey::Kind::value, "N", "CPU threads for the reduction (default: all cores)"},
  };
  return keys;
}

EngineChoice choose_engine(std::string_view device, std::size_t threads) {
  if (!names_a_device(device)) throw InputError("device is '{}': expected {}", device, device_spellings);
  if (device == "auto") return best_available_engine(threads);
  if (device == "cpu") return explained_choice(make_cpu_engine(threads), threads, {});
  return explained_choice(make_cuda_engine(*cuda_ordinal_of(device), threads), threads, {});
}

EngineChoice choose_engine(const SettingsTable& settings) {
  constexpr std::int64_t most_threads = 4096;
  const std::string device = settings.text("device").value_or("auto");
  if (!names_a_device(device)) settings.refuse("device", device_spellings);
  const auto threads = static_cast<std::size_t>(settings.integer("threads", 0, most_threads).value_or(0));
  EngineChoice choice = choose_engine(device, threads);
  log::info("reducing on {}", choice.explanation);
  return choice;
}

}  // namespace ringstream
