#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "client/http_client.hpp"
#include "server/control/controller.hpp"

namespace ringstream {

class Simplon;

std::span<const SettingKey> detector_keys();

/// Looks after the detector's side of the stream, on a thread of its own: switches it on, counts what the detector
/// drops, and fetches the mask for a series whose header was missed. Does nothing without the setting `detector`.
class DetectorWatch {
 public:
  /// Throws `InputError` for a bad address.
  DetectorWatch(const SettingsTable& settings, Controller& controller, prometheus::Registry& registry);
  ~DetectorWatch();
  DetectorWatch(const DetectorWatch&) = delete;
  DetectorWatch& operator=(const DetectorWatch&) = delete;

  /// A service that starts in mid-series gives the mask this long to come before the first frame.
  void await_first_contact(std::chrono::milliseconds longest);
  /// Gives a series that was joined late the masks last fetched, and has them fetched again. Never waits for that.
  void complete(SeriesStart& start);
  void stop() { thread_ = {}; }

 private:
  struct Instruments;

  void run(const std::stop_token& stop);
  void switch_stream_on(const Simplon& detector);
  void count_dropped(const Simplon& detector);
  void fetch_masks(const Simplon& detector);

  Controller& controller_;
  const std::unique_ptr<Instruments> instruments_;
  std::optional<HttpClient> http_;
  std::string source_;
  std::optional<std::uint64_t> last_dropped_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool tried_ = false;
  bool masks_wanted_ = true;
  /// Holds nothing but masks.
  std::shared_ptr<const SeriesHeader> masks_;
  /// The newest series, if it was joined late.
  std::string late_run_;
  std::jthread thread_;
};

}  // namespace ringstream
