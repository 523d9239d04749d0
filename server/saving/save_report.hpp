#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "core/log.hpp"

namespace prometheus {
class Registry;
}  // namespace prometheus

namespace ringstream {

/// What became of one series' file.
struct SaveOutcome {
  std::string run;
  /// Only if it is whole and readable, though it may lack what `error` says.
  std::optional<std::string> file;
  std::optional<std::string> error;
};

enum class SaveTrouble : std::uint8_t { create, write, slow, layout };

/// Tells metrics, the log and HTTP how saving goes. Thread-safe.
class SaveReport {
 public:
  explicit SaveReport(prometheus::Registry& registry);
  ~SaveReport();

  void trouble(SaveTrouble kind, const std::string& text);
  void unsaved(std::uint64_t frames);
  void written(std::uint64_t bytes);
  void queued(std::size_t bytes);
  void opened(const std::string& path);
  void closed();
  void finished(const SaveOutcome& outcome);
  /// A writer that hangs may outlive the registry.
  void forget_metrics();

  [[nodiscard]] std::optional<std::string> open_file() const;
  [[nodiscard]] std::optional<SaveOutcome> last_outcome() const;

 private:
  struct Metrics;

  mutable std::mutex mutex_;
  std::unique_ptr<Metrics> metrics_;
  std::optional<std::string> open_file_;
  std::optional<SaveOutcome> last_;
  log::Throttle throttle_;
};

}  // namespace ringstream
