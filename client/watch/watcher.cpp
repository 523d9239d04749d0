#include "client/watch/watcher.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "client/watch/dashboard.hpp"
#include "client/watch/json_lines.hpp"
#include "client/watch/terminal.hpp"
#include "core/errors.hpp"
#include "core/log.hpp"
#include "protocol/topics.hpp"

namespace ringstream::watch {
namespace {

using WatchClock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds watch_tick{50};

SubscriberOptions subscription_for(const Options& options) {
  const bool live = !options.lossless && (options.live || options.format != Format::json);
  SubscriberOptions subscription =
      live ? SubscriberOptions::live(options.name) : SubscriberOptions::every_frame(options.name);
  subscription.lossless = options.lossless;
  return subscription;
}

/// False if the reader has gone, as `head` does.
bool write_output(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return true;
  if (errno == EPIPE) return false;
  throw IoError("cannot write to standard output: {}", system_error_text(errno));
}

/// Returns how many of the message's frames are within the limit.
std::size_t count_watched(const Received& received, const Limits& limits, Seen& seen) {
  seen.started_series += std::holds_alternative<SeriesStart>(received.message.body);
  if (const auto* end = std::get_if<SeriesEnd>(&received.message.body)) {
    ++seen.ended_series;
    seen.name_is_unpublished |= seen.started_series > 0 && end->counts.reduced > 0 && seen.frames == 0;
  }
  const auto* patterns = std::get_if<Patterns>(&received.message.body);
  std::size_t frames = patterns == nullptr ? 0 : frame_count(*patterns);
  if (limits.frames) frames = std::min(frames, *limits.frames - seen.frames);
  seen.frames += frames;
  return frames;
}

/// Takes every frame while a curve is shown, so that its history misses no brief event. Cakes would be too much.
class HistoryFeed {
 public:
  explicit HistoryFeed(const Options& options) : options_(options) {}

  void feed(Dashboard& dashboard) {
    if (!dashboard.shows_curve()) {
      subscriber_.reset();
      return;
    }
    if (!subscriber_)
      subscriber_.emplace(options_.endpoint, SubscriberOptions{.topics = {pattern_topic(options_.name)}});
    for (const auto until = WatchClock::now() + watch_tick; WatchClock::now() < until;) {
      const auto received = subscriber_->receive(std::chrono::milliseconds(0));
      if (!received) break;
      if (const auto* patterns = std::get_if<Patterns>(&received->message.body)) dashboard.take_every_frame(*patterns);
    }
  }

 private:
  const Options& options_;
  std::optional<Subscriber> subscriber_;
};

}  // namespace

bool can_draw() {
  const char* kind = std::getenv("TERM");
  return isatty(STDOUT_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

Watcher::Watcher(Options options)
    : options_(std::move(options)), subscriber_(options_.endpoint, subscription_for(options_)) {}

Seen Watcher::run(const Limits& limits, const std::stop_token& stop) {
  const auto began = WatchClock::now();
  const auto finished = [&] {
    const double elapsed = std::chrono::duration<double>(WatchClock::now() - began).count();
    return stop.stop_requested() || seen_.output_closed || (limits.seconds && elapsed >= *limits.seconds) ||
           (limits.frames && seen_.frames >= *limits.frames) || (limits.series && seen_.ended_series >= *limits.series);
  };
  const auto print = [this](std::string_view text) {
    seen_.output_closed = seen_.output_closed || !write_output(text);
  };

  Dashboard dashboard(options_);
  HistoryFeed history(options_);
  std::optional<Terminal> terminal;
  if (options_.format == Format::screen) terminal.emplace();
  auto next_drawing = began;
  while (!finished()) {
    if (options_.format == Format::json) {
      const auto received = subscriber_.receive(watch_tick);
      const bool warned = seen_.name_is_unpublished;
      if (received) print(json_lines(*received, count_watched(*received, limits, seen_)));
      if (seen_.name_is_unpublished && !warned) log::warning("a series was reduced, but not as '{}'", options_.name);
      continue;
    }
    for (const Received& received : subscriber_.receive_newest(watch_tick)) {
      count_watched(received, limits, seen_);
      dashboard.take(received);
      if (!terminal) print(dashboard.report_line(received));
    }
    if (terminal && !options_.live) history.feed(dashboard);
    if (terminal && WatchClock::now() >= next_drawing) {
      print(terminal->update(dashboard.draw(Terminal::size())));
      next_drawing = WatchClock::now() + watch_tick;
    }
  }
  seen_.messages = subscriber_.totals();
  return seen_;
}

}  // namespace ringstream::watch
