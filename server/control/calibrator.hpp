#pragma once

#include <deque>
#include <mutex>

#include "server/control/controller.hpp"
#include "server/live/picture.hpp"

namespace ringstream::control {

/// Keeps the newest frames of the newest series as they arrived, and calibrates on their sum. It takes them before the
/// pipeline does, which refuses every frame until there is a calibration. Thread-safe.
class Calibrator {
 public:
  /// It keeps a small share of `buffer_bytes`, and one frame at least.
  Calibrator(Controller& controller, std::size_t detector, std::size_t buffer_bytes);

  void begin(const SeriesStart& start);
  /// Shares the frame's memory, and copies no pixel.
  void offer(const Frame& frame);
  /// The last that it has kept.
  [[nodiscard]] std::optional<live::ArrivedFrame> newest() const;

  /// `POST /api/calibrate`.
  HttpResponse answer(const HttpRequest& request);
  /// `GET /api/live/calibration`: what the page need not ask the user for, and what it can offer.
  [[nodiscard]] HttpResponse describe() const;
  /// `POST /api/live/calibration`: applies the `poni` of an earlier answer, under the same conditions as `apply`.
  HttpResponse accept(const HttpRequest& request);

 private:
  void apply_poni(const std::string& text, const ReductionRequest& in_force);

  Controller& controller_;
  const std::size_t detector_;
  const std::size_t most_bytes_;
  /// Held for a whole calibration, which takes the memory of several frames and every core.
  std::mutex turn_;
  mutable std::mutex mutex_;
  RunId id_;
  std::shared_ptr<const SeriesHeader> header_;
  std::deque<Frame> frames_;
  std::size_t offered_ = 0;
};

}  // namespace ringstream::control
