#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "pipeline/pipeline.hpp"
#include "settings/table.hpp"

namespace prometheus {
class Registry;
}  // namespace prometheus

namespace ringstream {

/// How the parts of a service learn of changed reductions.
struct ChangeHooks {
  using Hook = std::function<void(const ReductionRequest&)>;

  /// May refuse a change by throwing `InputError`.
  std::vector<Hook> checks;
  /// Called as one is applied. They must neither wait nor throw.
  std::vector<Hook> listeners;
};

std::span<const SettingKey> control_keys();

/// Holds the settings in force, and changes those of a running pipeline. Thread-safe; changes take turns.
/// A change is checked, compiled and saved before it applies. If it throws, nothing has changed.
class Controller {
 public:
  enum class When : std::uint8_t { now, next_series };

  struct Upload {
    std::string key;
    std::string name;
    /// Within an HDF5 file; may be empty.
    std::string dataset;
    std::string_view contents;
  };

  /// Lays saved changes over `settings`. Throws `InputError`.
  Controller(const SettingsTable& settings, prometheus::Registry& registry);
  ~Controller();
  Controller(const Controller&) = delete;
  Controller& operator=(const Controller&) = delete;

  /// Before any change.
  void attach(Pipeline& pipeline, ChangeHooks hooks);

  [[nodiscard]] std::shared_ptr<const ReductionRequest> request() const;
  /// The bodies of `/api/config` and `/api/config/state`.
  [[nodiscard]] std::string settings_json() const;
  [[nodiscard]] std::string state_json(std::string_view access) const;

  /// `text` is a JSON merge patch.
  void patch(std::string_view text, When when);
  void upload(const Upload& upload, When when);
  /// Takes back the change at a path, or all changes if it is empty, held ones too. False if there is none there.
  bool reset(const std::string& path);
  void cancel_held();
  /// Reads the settings file again, and the files that the settings name.
  void reload();
  /// Goes on with that run under another header, as a new revision.
  void amend_header(const std::string& run, std::shared_ptr<const SeriesHeader> header);

  /// Just before a series begins. Never waits for a change that is being compiled.
  void apply_held();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace ringstream
