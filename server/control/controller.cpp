#include "server/control/controller.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <mutex>

#include "core/log.hpp"
#include "http/instruments.hpp"
#include "pipeline/settings/reduction_settings.hpp"
#include "server/control/setups.hpp"
#include "server/control/state_folder.hpp"
#include "storage/hdf5/input_file.hpp"

namespace ringstream {

using control::Json;
using control::Setup;
using control::Setups;

class Controller::State {
 public:
  State(const SettingsTable& settings, prometheus::Registry& registry)
      : folder(settings.text("state_folder")),
        reload_failed(add_gauge(registry, "config_reload_failed", "1 if the last reload was refused.")),
        inputs_(settings.texts("input_folder"), folder.uploads()),
        refused_(add_counter(registry, "config_refusals_total", "Changes and reloads that were refused.")),
        holding_(add_gauge(registry, "config_held", "1 while a change waits for the next series.")),
        setups_{.base = control::BaseSettings(settings)} {
    if (settings.get<bool>("reset_changes")) folder.save_changes(Json::object());
    restore_changes();
    if (setups_.current.changes.empty()) setups_.current.staged.request = read_reduction_request(settings);
  }

  [[nodiscard]] Setups snapshot() const {
    const std::scoped_lock lock(mutex_);
    return setups_;
  }

  /// Runs `edit` on a copy of the setups and the patch to blame errors on, then compiles and applies the outcome.
  /// It returns whether the current settings are to be made anew.
  template <typename Edit>
  void change(std::string_view what, Edit edit) {
    Json patch = Json::object();
    try {
      while (true) {
        Setups next = snapshot();
        const bool renew = edit(next, patch);
        if (renew) next.current.staged = stage(next.base, next.current.changes, true);
        stage_held(next, renew);
        folder.save_changes(next.newest_changes());
        const std::string news = fmt::format("{}{}", what, patch.empty() ? "" : ": " + control::json_text(patch));
        if (commit(std::move(next), renew, news)) return;
        // A series has begun meanwhile with what was held, so the change starts over as one that came after that.
        // Nothing is held now, so this happens only once.
        folder.save_changes(snapshot().newest_changes());
      }
    } catch (const InputError& error) {
      refused_.Increment();
      log::warning("a change was refused: {}", error.what());
      const std::vector<std::string> paths = control::leaf_paths(patch);
      if (dynamic_cast<const SettingError*>(&error) != nullptr || paths.size() != 1) throw;
      throw SettingError(paths.front(), error.what());
    }
  }

  /// `read_patch` may throw.
  template <typename ReadPatch>
  void patch(When when, ReadPatch read_patch) {
    change(when == When::now ? "changed" : "held for the next series", [&](Setups& next, Json& patch) {
      patch = read_patch();
      patch = with_absolute_paths(next.base.checked_patch(patch));
      patch =
          control::with_units_in_force(patch, next, when == When::now ? next.current.changes : next.newest_changes());
      if (when == When::now) {
        next.current.changes = control::compose_patches(next.base.values(), next.current.changes, patch);
      } else {
        const Json in_force = control::patched(next.base.values(), next.current.changes);
        next.held_patch = control::compose_patches(in_force, next.held_patch, patch);
      }
      return when == When::now && !patch.empty();
    });
  }

  void prune_uploads() const {
    const Setups setups = snapshot();
    std::set<std::string> in_use;
    for (Json settings : {setups.base.values(), setups.current.changes, setups.newest_changes()}) {
      control::for_each_input_file(settings, [&](const std::string&, const std::string& location) {
        in_use.insert(std::filesystem::path(hdf5::Location(location).file).filename());
      });
    }
    folder.prune_uploads(in_use);
  }

  void amend_header(const std::string& run, std::shared_ptr<const SeriesHeader> header) {
    const Setups before = snapshot();
    StagedRequest staged = pipeline->stage_header(before.current.staged.request, run, std::move(header));
    const std::scoped_lock lock(mutex_);
    if (setups_.revision != before.revision) return;
    setups_.current.staged = std::move(staged);
    apply_current();
  }

  void apply_held() {
    const std::scoped_lock lock(mutex_);
    if (!setups_.held) return;
    setups_.current = std::move(*setups_.held);
    setups_.held.reset();
    setups_.held_patch = Json::object();
    apply_current();
  }

  const control::StateFolder folder;
  prometheus::Gauge& reload_failed;
  Pipeline* pipeline = nullptr;
  ChangeHooks hooks;
  /// Held for the whole of a change.
  std::mutex turn;

 private:
  void restore_changes() {
    try {
      const Json saved = with_absolute_paths(setups_.base.checked_patch(folder.load_changes()));
      setups_.current.changes = control::with_units_in_force(saved, setups_, Json::object());
      if (setups_.current.changes.empty()) return;
      setups_.current.staged.request = control::load_request(setups_.base, setups_.current.changes, inputs_);
    } catch (const InputError& error) {
      throw InputError("cannot start with the changes saved in {}: {}; mend that, or start once with --reset-changes",
                       folder.changes_file().string(), error.what());
    }
    log::info("restored the saved changes of {}", fmt::join(control::leaf_paths(setups_.current.changes), ", "));
    control::warn_of_overrides(setups_);
  }

  [[nodiscard]] Json with_absolute_paths(Json patch) const {
    control::for_each_input_file(patch, [&](const std::string&, std::string& path) { path = inputs_.absolute(path); });
    return patch;
  }

  [[nodiscard]] StagedRequest stage(const control::BaseSettings& base, const Json& changes, bool at_once) const {
    std::shared_ptr<const ReductionRequest> request = control::load_request(base, changes, inputs_);
    for (const ChangeHooks::Hook& check : hooks.checks) check(*request);
    return pipeline->stage(std::move(request), at_once);
  }

  void stage_held(Setups& next, bool current_renewed) const {
    next.held.reset();
    if (next.held_patch.empty()) return;
    const Json changes = control::compose_patches(next.base.values(), next.current.changes, next.held_patch);
    try {
      next.held = Setup{changes, stage(next.base, changes, false)};
    } catch (const InputError& error) {
      if (!current_renewed) throw;
      throw InputError("the held change would no longer work, so cancel it first: {}", error.what());
    }
  }

  /// False, with nothing done, if the settings have moved on since `next` was copied from them.
  bool commit(Setups next, bool renewed, std::string_view news) {
    const std::scoped_lock lock(mutex_);
    if (setups_.revision != next.revision) return false;
    log::info("{}", news);
    setups_ = std::move(next);
    holding_.Set(setups_.held ? 1 : 0);
    if (renewed) apply_current();
    return true;
  }

  /// With `mutex_`, so that revisions here and in the pipeline count alike.
  void apply_current() {
    StagedRequest& staged = setups_.current.staged;
    for (const ChangeHooks::Hook& listener : hooks.listeners) listener(*staged.request);
    pipeline->reconfigure(std::exchange(staged, {.request = staged.request}));
    holding_.Set(setups_.held ? 1 : 0);
    log::info("the settings are now revision {}", ++setups_.revision);
  }

  const control::InputFolders inputs_;
  prometheus::Counter& refused_;
  prometheus::Gauge& holding_;
  mutable std::mutex mutex_;
  Setups setups_;
};

Controller::Controller(const SettingsTable& settings, prometheus::Registry& registry)
    : state_(std::make_unique<State>(settings, registry)) {}

Controller::~Controller() = default;

void Controller::attach(Pipeline& pipeline, ChangeHooks hooks) {
  state_->pipeline = &pipeline;
  state_->hooks = std::move(hooks);
}

std::shared_ptr<const ReductionRequest> Controller::request() const {
  return state_->snapshot().current.staged.request;
}

std::string Controller::settings_json() const {
  return control::json_text(control::shown_settings(state_->snapshot()));
}

std::string Controller::state_json(std::string_view access) const {
  Json state = control::describe(state_->snapshot());
  state["persistent"] = state_->folder.persistent();
  state["access"] = access;
  return control::json_text(state);
}

void Controller::patch(std::string_view text, When when) {
  const std::scoped_lock turn(state_->turn);
  state_->patch(when, [text] { return control::parse_object(text, "the body"); });
}

void Controller::upload(const Upload& upload, When when) {
  const std::scoped_lock turn(state_->turn);
  const std::filesystem::path file = state_->folder.store_upload(upload.name, upload.contents);
  const std::string location = file.string() + (upload.dataset.empty() ? "" : "::" + upload.dataset);
  try {
    state_->patch(when, [&] {
      return Json{
          {upload.key, key_named(reduction_keys(), upload.key).is_repeatable() ? Json{location} : Json(location)}};
    });
  } catch (...) {
    std::error_code ignored;
    std::filesystem::remove(file, ignored);
    throw;
  }
  state_->prune_uploads();
}

bool Controller::reset(const std::string& path) {
  const std::scoped_lock turn(state_->turn);
  const Setups now = state_->snapshot();
  const bool in_force =
      path.empty() ? !now.current.changes.empty() : control::find_path(now.current.changes, path) != nullptr;
  if (!path.empty() && !in_force && control::find_path(now.held_patch, path) == nullptr) return false;
  state_->change(path.empty() ? "took back all changes" : "took back the change of " + path, [&](Setups& next, Json&) {
    const Json before = next.current.changes;
    for (Json* changes : {&next.current.changes, &next.held_patch}) {
      if (path.empty()) changes->clear();
      control::erase_path(*changes, path);
    }
    return next.current.changes != before;
  });
  return true;
}

void Controller::cancel_held() {
  const std::scoped_lock turn(state_->turn);
  state_->change("cancelled what was held", [](Setups& next, Json&) {
    next.held_patch.clear();
    return false;
  });
}

void Controller::reload() {
  const std::scoped_lock turn(state_->turn);
  try {
    state_->change("reloaded the settings", [](Setups& next, Json&) {
      next.base = next.base.reloaded();
      return true;
    });
  } catch (...) {
    state_->reload_failed.Set(1);
    throw;
  }
  state_->reload_failed.Set(0);
  control::warn_of_overrides(state_->snapshot());
}

void Controller::amend_header(const std::string& run, std::shared_ptr<const SeriesHeader> header) {
  const std::scoped_lock turn(state_->turn);
  state_->amend_header(run, std::move(header));
}

void Controller::apply_held() { state_->apply_held(); }

std::span<const SettingKey> control_keys() {
  using enum SettingKey::Kind;
  // clang-format off
  static constexpr SettingKey keys[] = {
      {.name = "state_folder", .kind = path, .value_name = "DIR",
       .help = "Keep changes and uploads here, across restarts; they win over the file and flags"},
      {.name = "reset_changes", .kind = boolean, .help = "Forget the changes kept in the state folder"},
      {.name = "input_folder", .kind = paths, .value_name = "DIR",
       .help = "A change may name files in and below it; may be repeated", .if_unset = "uploads only"},
  };
  // clang-format on
  return keys;
}

}  // namespace ringstream
