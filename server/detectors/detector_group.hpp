#pragma once

#include <nlohmann/json_fwd.hpp>

#include "server/detectors/series_pairing.hpp"
#include "server/detectors/served_detector.hpp"
#include "server/live/served_results.hpp"
#include "server/publish/publisher.hpp"
#include "server/service_metrics.hpp"

namespace ringstream {

std::span<const SettingKey> detector_group_keys();

/// A service's detectors as one. With several, it also has what pairs their series and merges their frames, and then
/// the publisher hears of each series once. Thread-safe once it is assembled.
class DetectorGroup {
 public:
  /// They share the buffer evenly. The controller must outlive it.
  DetectorGroup(std::span<const ServedDetector::Declaration> declared, const SettingsTable& settings,
                control::Controller& controller);

  /// `saver` may be null.
  void assemble(ServiceParts& parts, const PipelineOptions& options, const std::shared_ptr<Saver>& saver,
                const std::shared_ptr<Publisher>& publisher);
  void prepare_first_plans();
  /// Returns their addresses once they are open.
  std::string start_sources();
  /// Stops the sources, and returns when the sinks have had all that has come. From `deadline` on it is dropped.
  void stop(std::chrono::steady_clock::time_point deadline);

  [[nodiscard]] ServedDetector& first() const { return *detectors_.front(); }
  /// The one that the parameter `detector` names, which a lone one does without. Throws `InputError`.
  [[nodiscard]] ServedDetector& named_by(const HttpRequest& request) const;
  /// Of that one; if it names none, the merged results if there are any, or else the first detector's.
  [[nodiscard]] LiveView& view_for(const HttpRequest& request) const;
  /// Of the same, with the rows that only the saved file still has.
  [[nodiscard]] std::shared_ptr<const live::ServedResults> results_for(const HttpRequest& request) const;
  [[nodiscard]] const std::vector<std::shared_ptr<const live::ServedResults>>& results() const { return results_; }
  [[nodiscard]] std::vector<const live::LiveStore*> stores() const;
  [[nodiscard]] std::vector<std::shared_ptr<ValueJoiner>> joiners() const;
  [[nodiscard]] const std::vector<const Saver*>& savers() const { return savers_; }

  // Numbers are added up, and a text is that of the first detector that has one, with its name.
  [[nodiscard]] PipelineState pipeline_state() const;
  [[nodiscard]] SourceState source_state() const;
  [[nodiscard]] bool source_failed() const;
  /// Sets the state and the counts.
  void describe(Status& status) const;
  /// Adds to the body of `/api/status` what it says of each of several.
  void describe(nlohmann::json& body) const;
  [[nodiscard]] ServiceMetrics::Readings readings() const;

 private:
  void assemble_merger(ServiceParts& parts, const std::shared_ptr<Saver>& saver,
                       const std::shared_ptr<Publisher>& publisher);
  [[nodiscard]] std::vector<std::string> names() const;
  [[nodiscard]] std::vector<std::string> merged_names() const;

  control::Controller& controller_;
  const std::size_t buffer_bytes_;
  /// Of each live view.
  const std::size_t past_bytes_;
  const Merger::Clock::duration wait_;
  /// The service's own comes first.
  std::vector<const Saver*> savers_;
  std::vector<std::shared_ptr<const live::ServedResults>> results_;
  // These three are null for a lone detector.
  std::unique_ptr<LiveView> merged_view_;
  std::unique_ptr<Merger> merger_;
  std::unique_ptr<SeriesPairing> pairing_;
  std::vector<std::unique_ptr<ServedDetector>> detectors_;
};

}  // namespace ringstream
