#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "client/subscriber.hpp"

namespace ringstream::watch {

enum class Format : std::uint8_t {
  screen,  ///< The newest pattern, drawn over the whole terminal.
  json,    ///< A line for each frame and each event.
  text,    ///< A line a second, for people.
};

struct Options {
  std::string endpoint{default_publish_endpoint};
  /// The reduction.
  std::string name = "radial";
  Format format = Format::screen;
  /// Only the newest frames, at screen rate. The formats for people always are.
  bool live = false;
  /// As `SubscriberOptions::lossless`.
  bool lossless = false;
  bool logarithmic = false;
  /// Shown at the foot of the screen.
  std::string footer;
  /// If set, gives some text to show with the counts, each time that those are shown.
  std::function<std::string()> remark;
};

/// The first that is reached ends a run.
struct Limits {
  std::optional<double> seconds;
  std::optional<std::uint64_t> frames;
  /// Ends of series.
  std::optional<std::uint64_t> series;
};

struct Seen {
  std::uint64_t frames = 0;
  std::uint64_t ended_series = 0;
  std::uint64_t started_series = 0;
  /// A series was watched from start to end, and none of its reduced frames came under the name.
  bool name_is_unpublished = false;
  SubscriberTotals messages;
  /// Whoever read standard output has gone.
  bool output_closed = false;
};

/// Whether standard output is a terminal that can be drawn on.
bool can_draw();

/// Shows a service's messages on standard output.
class Watcher {
 public:
  explicit Watcher(Options options);

  /// The terminal is given back before this returns. Counts go on from one run to the next.
  Seen run(const Limits& limits, const std::stop_token& stop);

 private:
  Options options_;
  Subscriber subscriber_;
  Seen seen_;
};

}  // namespace ringstream::watch
