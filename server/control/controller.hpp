#pragma once

#include <mutex>

#include "http/instruments.hpp"
#include "server/control/folders.hpp"
#include "server/control/layered_settings.hpp"
#include "server/parts.hpp"

namespace ringstream {
class Merger;
}  // namespace ringstream

namespace ringstream::control {

class LastSeries;

std::span<const SettingKey> control_keys();

/// Holds the settings in force, and changes those of the running pipelines. Thread-safe; changes take turns.
/// A change is checked, compiled and saved before it applies. If it throws, nothing has changed.
class Controller {
 public:
  struct Upload {
    std::string key;
    std::string name;
    /// Within an HDF5 file; may be empty.
    std::string dataset;
    std::string_view contents;
    /// Whose setting it is; empty for the top level.
    std::string detector;
    /// If set, the key is one of this reduction, which is made if there is none. It then reads `input`, if that is set.
    std::string reduction;
    std::string input;
  };

  /// The settings in force for one detector, or for the merged results.
  struct InForce {
    std::uint64_t revision = 0;
    std::shared_ptr<const ReductionRequest> request;
    /// Null until the pipeline has taken them up, and knows the frames' shape.
    std::shared_ptr<const Recipe> recipe;
    const live::LiveStore* store = nullptr;
  };

  /// Lays saved changes over `settings`. Throws `InputError`.
  Controller(const SettingsTable& settings, prometheus::Registry& registry,
             std::vector<std::shared_ptr<OperatorQueue>> operators);

  /// Before any change, for each detector in turn. These three are told of each.
  void attach(Pipeline& pipeline, ValueJoiner& values, live::LiveStore& store);
  /// The same for the merged results of several.
  void attach(Merger& merger, live::LiveStore& store);
  /// The same: a sink for a detector's or the merged results, from which a change can take the last series.
  std::shared_ptr<Sink> watch_series(std::string detector);

  [[nodiscard]] LayeredSettings settings() const;
  /// Detectors are known by their places in `detector_names`.
  [[nodiscard]] std::shared_ptr<const ReductionRequest> request(std::size_t detector) const;
  [[nodiscard]] std::shared_ptr<const MergedRecipe> merged() const;
  /// Without a detector of that name: of the merged results, or else of the first, as the live view chooses.
  [[nodiscard]] InForce in_force(const std::string& detector) const;
  /// Whether changes outlast a restart.
  [[nodiscard]] bool persistent() const { return folder_.persistent(); }
  [[nodiscard]] std::filesystem::path uploads() const { return folder_.uploads(); }

  /// `text` is a JSON merge patch. With `hold` it waits for the next series.
  void patch(std::string_view text, bool hold);
  /// Keeps a file among the uploads, and returns its path.
  using StoreFile = std::function<std::string(const std::string& name, const std::string& contents)>;
  /// The same for a patch that names files which `make` stores. No other change comes between the two.
  void patch_with_files(const std::function<Json(const StoreFile& store)>& make, bool hold);
  void upload(const Upload& upload, bool hold);
  /// Takes back the change at a path, or all changes if it is empty, held ones too. False if there is none there.
  bool reset(const std::string& path);
  void cancel_held();
  /// Reads the settings file again, and the files that the settings name.
  void reload();
  /// Goes on with that run under another header, as a new revision.
  void amend_header(std::size_t detector, const std::string& run, std::shared_ptr<const SeriesHeader> header);

  /// Just before a series begins. Never waits for a change that is being compiled.
  void release_held();
  /// After that, just before each detector begins its part, since one may still be at the series before.
  void apply_released(std::size_t detector);

 private:
  /// Edits a copy of the settings, and may set the patch that is logged and that errors are laid to. Returns whether
  /// the reductions in force are to be made anew.
  using Edit = std::function<bool(LayeredSettings& next, Json& patch)>;

  struct AttachedDetector {
    Pipeline* pipeline = nullptr;
    ValueJoiner* values = nullptr;
    live::LiveStore* store = nullptr;
    /// What it has yet to be given.
    std::optional<StagedRequest> released;
  };

  // These need `turn_`.
  void change(std::string_view what, const Edit& edit);
  void add_patch(const std::function<Json()>& read_patch, bool hold);
  /// Loads, checks and compiles what is held, and with `renew` what is in force.
  void compile(LayeredSettings& next, bool renew) const;
  // These need `mutex_`, so that revisions here and in the pipelines count alike.
  void release_current();
  void apply_current();
  void hand_over(AttachedDetector& detector) const;

  const SettingsTable at_start_;
  const StateFolder folder_;
  const InputFolders inputs_;
  prometheus::Gauge& reload_failed_;
  prometheus::Counter& refused_;
  prometheus::Gauge& holding_;
  std::vector<AttachedDetector> detectors_;
  std::vector<std::shared_ptr<LastSeries>> last_series_;
  Merger* merger_ = nullptr;
  live::LiveStore* merged_store_ = nullptr;
  /// Held for the whole of a change.
  std::mutex turn_;
  mutable std::mutex mutex_;
  LayeredSettings settings_;
};

/// `/api/config` and `/api/uploads`, then `/api/openapi.json` and `/api`, which lists all routes. So it is called last.
/// `access` is as `HttpAccess::mode` gives it.
void add_control_routes(Controller& controller, std::string_view access, std::vector<HttpRoute>& routes);

}  // namespace ringstream::control
