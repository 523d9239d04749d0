#include "bench/loopback.hpp"

#include <nlohmann/json.hpp>
#include <zmq.hpp>

#include <atomic>
#include <future>
#include <mutex>
#include <thread>

#include "core/errors.hpp"
#include "simulate/stream_output.hpp"

namespace ringstream::bench {
namespace {

constexpr std::chrono::seconds patience{60};

std::unique_ptr<FrameOutput> loopback_detector(std::size_t links) {
  return open_stream_output({.endpoint = "tcp://127.0.0.1:*", .version = StreamVersion::v2, .links = links});
}

}  // namespace

DiscardSink::DiscardSink(const SyntheticFrames& frames, std::size_t links)
    : frames_(frames), detector_(loopback_detector(links)), receivers_(links) {
  for (std::jthread& receiver : receivers_) {
    // As in the service: links that connect in the same instant would share one of the sender's threads.
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    receiver = std::jthread([this](const std::stop_token& stop) {
      zmq::context_t context;
      zmq::socket_t socket(context, zmq::socket_type::pull);
      socket.set(zmq::sockopt::rcvtimeo, 100);
      socket.connect(detector_.endpoint());
      while (!stop.stop_requested()) {
        zmq::message_t message;
        if (socket.recv(message)) ++received_;
      }
    });
  }
}

double DiscardSink::rate(std::uint64_t count) {
  const auto start = Clock::now();
  detector_.send_series(frames_, {.number = sent_, .frames = count});
  sent_ += count + 2;
  while (received_ < sent_) std::this_thread::sleep_for(std::chrono::microseconds(100));
  return static_cast<double>(count) / seconds_since(start);
}

/// Listens in beside the service's own metrics, whose histogram is too coarse for a percentile.
class Loopback::LatencyRecorder final : public PipelineObserver {
 public:
  explicit LatencyRecorder(std::shared_ptr<PipelineObserver> metrics) : metrics_(std::move(metrics)) {}

  void recipe_compiled(Seconds took) override { metrics_->recipe_compiled(took); }

  void batch_taken(Seconds waited) override {
    metrics_->batch_taken(waited);
    const std::scoped_lock lock(mutex_);
    times_.waiting.push_back(waited.count());
  }

  void batch_reduced(std::size_t frames, Seconds took) override {
    metrics_->batch_reduced(frames, took);
    const std::scoped_lock lock(mutex_);
    times_.engine.push_back(took.count());
  }

  void engine_failed() override {
    failed_ = true;
    metrics_->engine_failed();
  }

  void frames_lost(LostFrame::Kind kind, std::string_view reason, std::uint64_t count) override {
    metrics_->frames_lost(kind, reason, count);
  }

  void frames_published(std::span<const Arrival> arrivals) override {
    const auto now = Clock::now();
    metrics_->frames_published(arrivals);
    const std::scoped_lock lock(mutex_);
    for (const Arrival& arrival : arrivals) {
      times_.arrivals.push_back(arrival.time);
      times_.latencies.push_back(Seconds(now - arrival.time).count());
    }
  }

  void frames_delivered(std::size_t frames, Seconds took) override {
    metrics_->frames_delivered(frames, took);
    const std::scoped_lock lock(mutex_);
    times_.delivery.push_back(took.count());
  }

  StageTimes take() {
    if (failed_) throw DeviceError("the engine failed during the benchmark");
    const std::scoped_lock lock(mutex_);
    return std::exchange(times_, {});
  }

 private:
  std::shared_ptr<PipelineObserver> metrics_;
  std::atomic<bool> failed_ = false;
  std::mutex mutex_;
  StageTimes times_;
};

Loopback::Loopback(const Context& context, Task task, std::size_t links, const nlohmann::json& extra)
    : Loopback(context, task, loopback_detector(links), [&] {
        nlohmann::json settings{{"links", links}, {"receiver", context.options.receiver}};
        settings.update(extra);
        return settings;
      }()) {}

Loopback::Loopback(const Context& context, Task task, std::unique_ptr<FrameOutput> output, const nlohmann::json& extra)
    : workload_(context.workload), detector_(std::move(output)) {
  nlohmann::json settings = workload_.settings(task);
  settings.update({{"source", detector_.endpoint()},
                   {"publish", "tcp://127.0.0.1:*"},
                   {"http", "127.0.0.1:0"},
                   {"device", context.options.device}});
  if (context.options.threads != 0) settings["threads"] = context.options.threads;
  settings.update(extra);
  const ServiceComponent listen_in = [this](ServiceParts& parts) {
    parts.observer = recorder_ = std::make_shared<LatencyRecorder>(parts.observer);
  };
  service_ = std::make_unique<Service>(SettingsTable::from_json(settings, service_keys()), std::span(&listen_in, 1));
  subscriber_.emplace(service_->publish_endpoint(), SubscriberOptions{.topics = {"pattern/", "series/"}});
  if (!subscriber_->receive(patience)) throw Error("the service published nothing");
  // The first series of a pixel type has its plan laid out, which a run should not be charged for.
  run(2 * workload_.frames().chunks.size(), 0);
}

Trial Loopback::run(std::uint64_t frames, double rate) {
  const auto start = Clock::now();
  SendReport sent;
  std::jthread sender([&](const std::stop_token& stop) {
    sent = detector_.send_series(workload_.frames(), {.number = ++series_, .frames = frames, .rate = rate}, stop);
  });
  std::vector<Clock::time_point> heard = receive_series(frames);
  const double seconds = seconds_since(start);
  sender.join();
  return {.rate = static_cast<double>(heard.size()) / seconds,
          .sent_rate = static_cast<double>(sent.frames) / sent.seconds,
          .lost = frames - heard.size(),
          .times = recorder_->take(),
          .heard = std::move(heard)};
}

std::vector<Clock::time_point> Loopback::receive_series(std::uint64_t sent) {
  const bool ends_are_marked = detector_.output().traits().stream.has_value();
  const SyntheticFrames& frames = workload_.frames();
  std::map<std::string, std::uint64_t> rows;
  std::vector<Clock::time_point> heard;
  for (auto last_heard = Clock::now(); Clock::now() - last_heard < patience;) {
    const std::optional<Received> received = subscriber_->receive(std::chrono::seconds(1));
    if (!received || std::holds_alternative<Status>(received->message.body)) continue;
    last_heard = Clock::now();
    if (ends_are_marked && std::holds_alternative<SeriesEnd>(received->message.body)) {
      for (const auto& entry : rows) heard.resize(std::min<std::size_t>(heard.size(), entry.second));
      return heard;
    }
    const auto* patterns = std::get_if<Patterns>(&received->message.body);
    if (patterns == nullptr) continue;
    const std::uint64_t count = frame_count(*patterns);
    const std::uint64_t reached = rows[patterns->name] += count;
    heard.resize(std::max<std::size_t>(heard.size(), reached));
    std::ranges::fill(std::span(heard).subspan(reached - count, count), last_heard);
    if (patterns->name != "radial") continue;
    const auto number = static_cast<std::uint64_t>(values_of(*find_array(*patterns, "frame")).front());
    const std::vector<double> intensity = values_of(*find_array(*patterns, "intensity"));
    workload_.check_pattern(static_cast<std::size_t>(&frames.chunk_of(number) - frames.chunks.data()),
                            std::vector<float>(intensity.begin(), intensity.end()));
    if (!ends_are_marked && rows["radial"] == sent) return heard;
  }
  throw Error("the series did not end");
}

}  // namespace ringstream::bench
