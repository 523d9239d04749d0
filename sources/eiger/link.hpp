#pragma once

#include <atomic>
#include <string>
#include <thread>

#include "sources/eiger/detector_watch.hpp"
#include "sources/eiger/shared_numbering.hpp"
#include "sources/eiger/sharing_guard.hpp"
#include "sources/series/intake.hpp"

namespace ringstream {

/// One socket to the detector, with a thread that parses its messages and hands them to the intake.
class Link {
 public:
  /// What all links of a source have in common.
  struct Shared {
    Intake& intake;
    SharingGuard& guard;
    DetectorWatch& detector;
    SourceMetrics& metrics;
    SharedNumbering& numbering;
    /// Of the latest image, if Jungfraujoch sent it. It stands in for a start that was missed.
    std::atomic<std::optional<DataType>>& jungfraujoch_type;
    /// While that fetches a frame from the memory that the link has read it into.
    bool stays_awake_for_a_card = false;
    log::Throttle rejection_log;
    log::Throttle junk_log;
    log::Throttle header_log;
  };

  /// Throws as `SourceSocket::open` does.
  Link(const SourceOptions& source, std::size_t index, Shared& shared);
  /// Stops, and waits for that.
  ~Link();
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  /// With the port that was bound.
  [[nodiscard]] const std::string& endpoint() const { return socket_->endpoint(); }
  /// The link still takes what has reached it, for a moment at most.
  void request_stop();

 private:
  template <typename Step>
  void guarded(Step step);
  void run(const std::stop_token& stop);
  [[nodiscard]] bool must_stay_awake() const;
  void leave(const std::stop_token& stop);
  void take_what_has_arrived();
  bool receive_one();
  Intake::Timeout take(SourceMessage received);
  std::string_view prepare_pixels(ImageMessage& image);
  Intake::Timeout take_image(IncomingImage image);
  Intake::Timeout take_bad(const BadMessage& bad);
  void meet_copy(const std::string& detector);
  void set_connected(bool up);

  const std::size_t index_;
  Shared& shared_;
  Intake& intake_ = shared_.intake;
  SharingGuard& guard_ = shared_.guard;
  SourceMetrics& metrics_ = shared_.metrics;
  log::Throttle error_log_;
  Intake::Timeout timeout_;
  bool connected_ = false;
  Intake::Clock::time_point last_frame_;
  std::uint64_t bytes_at_last_frame_ = 0;
  const std::unique_ptr<SourceSocket> socket_;
  std::jthread thread_;
};

}  // namespace ringstream
