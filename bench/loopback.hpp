#pragma once

#include <atomic>
#include <thread>

#include "bench/measurements.hpp"
#include "client/subscriber.hpp"
#include "server/service.hpp"
#include "simulate/simulated_detector.hpp"

namespace ringstream::bench {

/// A simulated detector, and `links` sockets with threads of their own that receive its messages and discard them.
class DiscardSink {
 public:
  DiscardSink(const SyntheticFrames& frames, std::size_t links);

  /// Frames a second over one series.
  double rate(std::uint64_t count);

 private:
  const SyntheticFrames& frames_;
  SimulatedDetector detector_;
  std::uint64_t sent_ = 0;
  std::atomic<std::uint64_t> received_ = 0;
  std::vector<std::jthread> receivers_;
};

/// In seconds.
struct StageTimes {
  /// Of each frame: when it was received, and how long from then until it was published.
  std::vector<Clock::time_point> arrivals;
  std::vector<double> latencies;
  /// The rest are of each batch.
  std::vector<double> waiting;
  std::vector<double> engine;
  std::vector<double> delivery;
};

struct Trial {
  /// From the first frame sent to the series' end at the subscriber.
  double rate = 0;
  /// Below the rate asked for if the service held the detector back.
  double sent_rate = 0;
  /// Frames whose pattern did not reach the subscriber.
  std::uint64_t lost = 0;
  StageTimes times;
  /// For each frame whose results all reached the subscriber, when the last did.
  std::vector<Clock::time_point> heard;
};

/// A simulated detector, the service and a subscriber, joined over loopback.
class Loopback {
 public:
  /// `extra` are further settings of the service.
  Loopback(const Context& context, Task task, std::size_t links, const nlohmann::json& extra);
  /// From another output than a stream. The service must not lose frames, since it may see no end of a series.
  Loopback(const Context& context, Task task, std::unique_ptr<FrameOutput> output, const nlohmann::json& extra);

  /// One series, flat out if `rate` is 0. Checks a pattern of every message.
  Trial run(std::uint64_t frames, double rate);

 private:
  class LatencyRecorder;

  /// Returns `Trial::heard`.
  std::vector<Clock::time_point> receive_series(std::uint64_t sent);

  const BenchWorkload& workload_;
  SimulatedDetector detector_;
  std::shared_ptr<LatencyRecorder> recorder_;
  std::unique_ptr<Service> service_;
  std::optional<Subscriber> subscriber_;
  std::uint64_t series_ = 0;
};

Task socket_task(const Context& context);

/// Reports the service's rate beside `discard`, which gives frames a second over a series of that many.
void compare_with_discarding(const Context& context, const std::string& prefix, Loopback& loopback,
                             const std::function<double(std::uint64_t)>& discard);

}  // namespace ringstream::bench
