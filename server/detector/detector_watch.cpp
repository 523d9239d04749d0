#include "server/detector/detector_watch.hpp"

#include <algorithm>
#include <array>

#include "core/errors.hpp"
#include "core/log.hpp"
#include "pipeline/thread_name.hpp"
#include "reduce/recipe/request.hpp"
#include "server/detector/simplon.hpp"
#include "server/instruments.hpp"

namespace ringstream {
namespace {

std::shared_ptr<const SeriesHeader> header_of_masks(const Simplon& detector, const ReductionRequest& request) {
  auto header = std::make_shared<SeriesHeader>();
  const auto general = std::make_shared<const Mask>(detector.pixel_mask(0));
  header->channels.push_back({.name = "threshold_1", .mask = general});
  for (unsigned threshold = 2; threshold <= 4; ++threshold) {
    const std::string name = fmt::format("threshold_{}", threshold);
    if (std::ranges::find(request.reductions, name, &Reduction::channel) == request.reductions.end()) continue;
    header->channels.push_back({.name = name, .mask = std::make_shared<const Mask>(detector.pixel_mask(threshold))});
  }
  // A channel without a name stands for any other.
  header->channels.push_back({.mask = general});
  return header;
}

bool have_same_masks(const SeriesHeader& one, const SeriesHeader& other) {
  return std::ranges::equal(one.channels, other.channels, [](const ChannelHeader& left, const ChannelHeader& right) {
    return left.name == right.name && *left.mask == *right.mask;
  });
}

}  // namespace

struct DetectorWatch::Instruments {
  prometheus::Gauge& configured;
  prometheus::Gauge& up;
  prometheus::Gauge& stream_enabled;
  prometheus::Counter& dropped;
};

DetectorWatch::DetectorWatch(const SettingsTable& settings, Controller& controller, prometheus::Registry& registry)
    : controller_(controller),
      instruments_(std::make_unique<Instruments>(Instruments{
          add_gauge(registry, "detector_configured", "1 if the service was told the detector's address."),
          add_gauge(registry, "detector_up", "1 while the detector's API answers."),
          add_gauge(registry, "detector_stream_enabled", "1 while the detector says that its stream is on."),
          add_counter(registry, "detector_frames_dropped_total", "Frames that the detector itself has dropped.")})),
      source_(settings.text("source").value_or("")) {
  const std::optional<std::string> address = settings.text("detector");
  if (!address) return;
  try {
    http_.emplace(*address, 80);
  } catch (const InputError&) {
    settings.refuse("detector", "the detector control unit, as HOST or HOST:PORT");
  }
  instruments_->configured.Set(1);
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

DetectorWatch::~DetectorWatch() { stop(); }

void DetectorWatch::await_first_contact(std::chrono::milliseconds longest) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, longest, [this] { return tried_ || !http_; });
}

void DetectorWatch::complete(SeriesStart& start) {
  const std::scoped_lock lock(mutex_);
  late_run_ = start.joined_late ? start.id.run : "";
  if (!start.joined_late) return;
  if (masks_) start.header = masks_;
  masks_wanted_ = true;
  changed_.notify_all();
}

void DetectorWatch::run(const std::stop_token& stop) {
  name_this_thread("detector");
  std::optional<Simplon> detector;
  std::string last_error;
  while (http_ && !stop.stop_requested()) {
    try {
      if (!detector) switch_stream_on(detector.emplace(*http_, stop));
      instruments_->stream_enabled.Set(detector->stream_enabled() ? 1 : 0);
      count_dropped(*detector);
      if (!std::exchange(last_error, {}).empty()) log::info("the detector answers again");
      instruments_->up.Set(1);
      fetch_masks(*detector);
    } catch (const std::exception& error) {
      // It may have restarted, which switches its stream off.
      detector.reset();
      instruments_->up.Set(0);
      instruments_->stream_enabled.Set(0);
      if (stop.stop_requested()) return;
      if (std::exchange(last_error, error.what()) != error.what()) log::warning("the detector's API: {}", last_error);
    }
    std::unique_lock lock(mutex_);
    tried_ = true;
    changed_.notify_all();
    changed_.wait_for(lock, stop, std::chrono::seconds(1), [&] { return detector && masks_wanted_; });
  }
}

void DetectorWatch::switch_stream_on(const Simplon& detector) {
  if (detector.stream_enabled()) return;
  try {
    // The first look must precede the frames that follow at once.
    count_dropped(detector);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next look says why, and the stream matters more
  }
  const char* const format = source_.ends_with(":9999") ? "legacy" : "";
  detector.enable_stream(source_.ends_with(":31001") ? "cbor" : format);
  log::info("switched the detector's stream on");
}

void DetectorWatch::count_dropped(const Simplon& detector) {
  const std::uint64_t dropped = detector.dropped_frames();
  // Arming clears the count. What was dropped before the first look is not ours to report.
  const std::uint64_t before = last_dropped_.value_or(dropped);
  const std::uint64_t more = dropped >= before ? dropped - before : dropped;
  last_dropped_ = dropped;
  if (more == 0) return;
  instruments_->dropped.Increment(static_cast<double>(more));
  log::warning("the detector has dropped {} frames since it was armed", dropped);
}

void DetectorWatch::fetch_masks(const Simplon& detector) {
  std::unique_lock lock(mutex_);
  if (!std::exchange(masks_wanted_, false)) return;
  const std::shared_ptr<const SeriesHeader> known = masks_;
  lock.unlock();
  try {
    const std::shared_ptr<const SeriesHeader> fetched = header_of_masks(detector, *controller_.request());
    if (known && have_same_masks(*known, *fetched)) return;
    lock.lock();
    masks_ = fetched;
    const std::string run = late_run_;
    lock.unlock();
    log::info("fetched the detector's mask");
    if (!run.empty()) controller_.amend_header(run, fetched);
  } catch (const Error& error) {
    log::warning("a series that is joined late goes without the detector's present mask: {}", error.what());
  }
}

std::span<const SettingKey> detector_keys() {
  static constexpr std::array keys{
      SettingKey{"detector", SettingKey::Kind::value, "HOST[:PORT]",
                 "The detector's SIMPLON API: switch the stream on, fetch a missed mask, count its drops. Never arms"}};
  return keys;
}

}  // namespace ringstream
