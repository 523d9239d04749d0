#include "server/control/controller.hpp"

#include <fmt/ranges.h>

#include "core/log.hpp"
#include "offline/raw_measurement.hpp"
#include "pipeline/merging/merger.hpp"
#include "pipeline/settings/reduction_settings.hpp"
#include "server/control/last_series.hpp"

namespace ringstream::control {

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

Controller::Controller(const SettingsTable& settings, prometheus::Registry& registry,
                       std::vector<std::shared_ptr<OperatorQueue>> operators)
    : at_start_(settings),
      folder_(settings.text("state_folder")),
      inputs_(settings.texts("input_folder"), folder_.uploads()),
      reload_failed_(add_gauge(registry, "config_reload_failed", "1 if the last reload was refused.")),
      refused_(add_counter(registry, "config_refusals_total", "Changes and reloads that were refused.")),
      holding_(add_gauge(registry, "config_held", "1 while a change waits for the next series.")),
      settings_(settings) {
  settings_.operators = std::move(operators);
  if (settings.get<bool>("reset_changes")) folder_.save_changes(Json::object());
  try {
    Json saved = folder_.load_changes();
    settings_.add(saved, false, inputs_);
    // Whole, also where it removes a key that the file lacks today and may have again.
    settings_.changes = saved;
    if (!saved.empty()) settings_.current = StagedRequests::of(settings_.load_requests(saved, inputs_));
  } catch (const InputError& error) {
    throw InputError("cannot start with the changes saved in {}: {}; mend that, or start once with --reset-changes",
                     folder_.changes_file().string(), error.what());
  }
  if (settings_.changes.empty()) {
    const auto inputs = [this](const SettingsTable&) {
      return ReductionInputs{.operators = settings_.operators, .reduce_raw = files::reduce_raw_measurement};
    };
    settings_.current = StagedRequests::of(read_detector_requests(settings, inputs));
    return;
  }
  log::info("restored the saved changes of {}", fmt::join(leaf_paths(settings_.changes), ", "));
  settings_.warn_of_overrides();
}

void Controller::attach(Pipeline& pipeline, ValueJoiner& values, live::LiveStore& store) {
  detectors_.push_back({.pipeline = &pipeline, .values = &values, .store = &store});
}

void Controller::attach(Merger& merger, live::LiveStore& store) {
  merger_ = &merger;
  merged_store_ = &store;
}

std::shared_ptr<Sink> Controller::watch_series(std::string detector) {
  return last_series_.emplace_back(std::make_shared<LastSeries>(std::move(detector)));
}

std::shared_ptr<const ReductionRequest> Controller::request(std::size_t detector) const {
  const std::scoped_lock lock(mutex_);
  return settings_.current.own[detector].request;
}

std::shared_ptr<const MergedRecipe> Controller::merged() const {
  const std::scoped_lock lock(mutex_);
  return settings_.current.merged;
}

Controller::InForce Controller::in_force(const std::string& detector) const {
  const std::scoped_lock lock(mutex_);
  const auto& own = settings_.current.own;
  const auto& merged = settings_.current.merged;
  const auto found = std::ranges::find(own, detector, [](const StagedRequest& one) { return one.request->detector; });
  if (found == own.end() && merged && !merged->request().reductions.empty()) {
    return {settings_.revision, {merged, &merged->request()}, merged, merged_store_};
  }
  const auto index = found == own.end() ? 0 : static_cast<std::size_t>(found - own.begin());
  const PipelineState state = detectors_[index].pipeline->state();
  return {settings_.revision, own[index].request, state.config == settings_.revision ? state.recipes.front() : nullptr,
          detectors_[index].store};
}

LayeredSettings Controller::settings() const {
  const std::scoped_lock lock(mutex_);
  return settings_;
}

void Controller::compile(LayeredSettings& next, bool renew) const {
  const auto stage = [&](const Json& changes, bool at_once) {
    StagedRequests staged = StagedRequests::of(next.load_requests(changes, inputs_));
    for (std::size_t index = 0; index < staged.own.size(); ++index) {
      const std::shared_ptr<const ReductionRequest> request = staged.own[index].request;
      expected_value_names(at_start_, *request);  // Refuses a name that no value can have.
      staged.own[index] =
          for_detector(request->detector, [&] { return detectors_[index].pipeline->stage(request, at_once); });
    }
    return staged;
  };
  if (renew) next.current = stage(next.changes, true);
  next.held.reset();
  try {
    if (!next.held_patch.empty()) next.held = stage(next.newest_changes(), false);
  } catch (const InputError& error) {
    if (!renew) throw;
    throw InputError("the held change would no longer work, so cancel it first: {}", error.what());
  }
}

void Controller::change(std::string_view what, const Edit& edit) {
  Json patch = Json::object();
  try {
    while (true) {
      LayeredSettings next = settings();
      const bool renew = edit(next, patch);
      compile(next, renew);
      folder_.save_changes(next.newest_changes());
      if (const std::scoped_lock lock(mutex_); settings_.revision == next.revision) {
        log::info("{}{}", what, patch.empty() ? "" : ": " + json_text(patch));
        settings_ = std::move(next);
        holding_.Set(settings_.held ? 1 : 0);
        if (renew) apply_current();
        return;
      }
      // A series has begun meanwhile with what was held, so the change starts over as one that came after that.
      // Nothing is held now, so this happens only once.
      folder_.save_changes(settings().newest_changes());
    }
  } catch (const InputError& error) {
    refused_.Increment();
    log::warning("a change was refused: {}", error.what());
    const std::vector<std::string> paths = leaf_paths(patch);
    if (dynamic_cast<const SettingError*>(&error) != nullptr || paths.size() != 1) throw;
    throw SettingError(paths.front(), error.what());
  }
}

void Controller::release_current() {
  if (merger_ != nullptr) {
    merged_store_->use_request(settings_.current.merged->request());
    merger_->reconfigure(settings_.current.merged);
  }
  for (std::size_t index = 0; index < detectors_.size(); ++index) {
    hand_over(detectors_[index]);
    StagedRequest& staged = settings_.current.own[index];
    detectors_[index].released = std::exchange(staged, {.request = staged.request});
  }
  ++settings_.revision;
}

void Controller::apply_current() {
  release_current();
  for (AttachedDetector& detector : detectors_) hand_over(detector);
  log::info("the settings are now revision {}", settings_.revision);
}

void Controller::hand_over(AttachedDetector& detector) const {
  std::optional<StagedRequest> staged = std::exchange(detector.released, std::nullopt);
  if (!staged) return;
  detector.values->expect(expected_value_names(at_start_, *staged->request));
  detector.store->use_request(*staged->request);
  detector.pipeline->reconfigure(std::move(*staged));
}

void Controller::add_patch(const std::function<Json()>& read_patch, bool hold) {
  change(hold ? "held for the next series" : "changed", [&](LayeredSettings& next, Json& patch) {
    patch = read_patch();
    next.add(patch, hold, inputs_);
    return !hold && !patch.empty();
  });
}

void Controller::patch(std::string_view text, bool hold) {
  const auto read_patch = [&](const StoreFile& store) {
    Json patch = parse_object(text, "the body");
    hold_last_series(patch, settings().shown(), last_series_, store);
    return patch;
  };
  patch_with_files(read_patch, hold);
}

void Controller::patch_with_files(const std::function<Json(const StoreFile& store)>& make, bool hold) {
  const std::scoped_lock turn(turn_);
  bool stored = false;
  const StoreFile store = [&](const std::string& name, const std::string& contents) {
    stored = true;
    return folder_.store_upload(name, contents).string();
  };
  add_patch([&] { return make(store); }, hold);
  if (stored) folder_.prune_uploads(settings().file_names());
}

void Controller::upload(const Upload& upload, bool hold) {
  const std::scoped_lock turn(turn_);
  const std::filesystem::path file = folder_.store_upload(upload.name, upload.contents);
  const std::string location = file.string() + (upload.dataset.empty() ? "" : "::" + upload.dataset);
  const auto keys = upload.reduction.empty() ? reduction_keys() : reduction_table_keys();
  Json patch;
  Json& top = upload.detector.empty() ? patch : patch["detectors"][upload.detector];
  Json& table = upload.reduction.empty() ? top : top["reductions"][upload.reduction];
  table[upload.key] = key_named(keys, upload.key).is_repeatable() ? Json::array({location}) : Json(location);
  if (!upload.input.empty()) table["input"] = upload.input;
  try {
    add_patch([&] { return patch; }, hold);
  } catch (...) {
    std::error_code ignored;
    std::filesystem::remove(file, ignored);
    throw;
  }
  folder_.prune_uploads(settings().file_names());
}

bool Controller::reset(const std::string& path) {
  const std::scoped_lock turn(turn_);
  const LayeredSettings now = settings();
  if (!path.empty() && !find_path(now.changes, path) && !find_path(now.held_patch, path)) return false;
  const std::string what = path.empty() ? "took back all changes" : "took back the change of " + path;
  change(what, [&](LayeredSettings& next, Json&) {
    const Json before = next.changes;
    for (Json* changes : {&next.changes, &next.held_patch}) {
      if (path.empty()) changes->clear();
      erase_path(*changes, path);
    }
    return next.changes != before;
  });
  return true;
}

void Controller::cancel_held() {
  const std::scoped_lock turn(turn_);
  change("cancelled what was held", [](LayeredSettings& next, Json&) {
    next.held_patch.clear();
    return false;
  });
}

void Controller::reload() {
  const std::scoped_lock turn(turn_);
  try {
    change("reloaded the settings", [](LayeredSettings& next, Json&) {
      next.reload_file();
      return true;
    });
  } catch (...) {
    reload_failed_.Set(1);
    throw;
  }
  reload_failed_.Set(0);
  settings().warn_of_overrides();
}

void Controller::amend_header(std::size_t detector, const std::string& run,
                              std::shared_ptr<const SeriesHeader> header) {
  const std::scoped_lock turn(turn_);
  const LayeredSettings before = settings();
  StagedRequest staged =
      detectors_[detector].pipeline->stage_header(before.current.own[detector].request, run, std::move(header));
  const std::scoped_lock lock(mutex_);
  if (settings_.revision != before.revision) return;
  settings_.current.own[detector] = std::move(staged);
  apply_current();
}

void Controller::release_held() {
  const std::scoped_lock lock(mutex_);
  if (!settings_.held) return;
  settings_.changes = settings_.newest_changes();
  settings_.held_patch.clear();
  settings_.current = std::move(*settings_.held);
  settings_.held.reset();
  holding_.Set(0);
  release_current();
  log::info("the settings are now revision {}", settings_.revision);
}

void Controller::apply_released(std::size_t detector) {
  const std::scoped_lock lock(mutex_);
  hand_over(detectors_[detector]);
}

}  // namespace ringstream::control
