#include "sources/values/value_joiner.hpp"

#include <array>
#include <cmath>

#include "core/errors.hpp"
#include "http/instruments.hpp"

namespace ringstream {

struct ValueJoiner::Metrics {
  using Counters = prometheus::Family<prometheus::Counter>;

  static Counters& counters(prometheus::Registry& in, const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(in);
  }

  prometheus::Registry& registry;
  Counters& by_route = counters(registry, "ringstream_values_received_total", "Beamline values received.");
  /// By `Route`.
  std::array<prometheus::Counter*, 3> received{&by_route.Add({{"route", "zeromq"}}), &by_route.Add({{"route", "http"}}),
                                               &by_route.Add({{"route", "image"}})};
  prometheus::Counter& absent = add_counter(registry, "values_absent_total", "Values that a frame went without.");
  prometheus::Counter& malformed =
      add_counter(registry, "values_malformed_total", "Messages of values that could not be read.");
  Counters& by_reason = counters(registry, "ringstream_values_discarded_total", "Values that went to no frame.");
  prometheus::Counter& late = by_reason.Add({{"reason", "late"}});
  prometheus::Counter& duplicate = by_reason.Add({{"reason", "duplicate"}});
  prometheus::Counter& unused = by_reason.Add({{"reason", "unused"}});
  prometheus::Counter& full = by_reason.Add({{"reason", "full"}});
  prometheus::Gauge& held = add_gauge(registry, "values_held", "Values that wait for their frames.");

  void count_received(Route route, std::size_t count) {
    received[static_cast<std::size_t>(route)]->Increment(static_cast<double>(count));
  }
};

ValueJoiner::ValueJoiner(std::vector<std::string> expected, std::chrono::duration<double> wait,
                         prometheus::Registry& registry)
    : wait_(std::chrono::duration_cast<std::chrono::steady_clock::duration>(wait)),
      metrics_(std::make_unique<Metrics>(Metrics{registry})),
      store_(std::move(expected)) {}

ValueJoiner::~ValueJoiner() = default;

ValueJoiner::Receipt ValueJoiner::receive(std::string_view message, Route route) {
  ValueMessage parsed;
  try {
    parsed = parse_value_message(message);
  } catch (const InputError&) {
    metrics_->malformed.Increment();
    throw;
  }
  Receipt receipt;
  for (const auto& [name, numbers] : parsed.values) receipt.received += numbers.size();

  const std::scoped_lock lock(mutex_);
  store_.add(parsed, std::chrono::steady_clock::now());
  received_.notify_all();
  const ValueLosses losses = report_losses();
  metrics_->count_received(route, receipt.received);
  receipt.discarded = losses.late + losses.duplicate + losses.full;
  return receipt;
}

ValueStore::Values ValueJoiner::standing() const {
  const std::scoped_lock lock(mutex_);
  return store_.standing(std::chrono::steady_clock::now());
}

void ValueJoiner::expect(std::vector<std::string> names) {
  const std::scoped_lock lock(mutex_);
  store_.expect(std::move(names));
}

void ValueJoiner::expect_a_source() {
  const std::scoped_lock lock(mutex_);
  store_.expect_a_source();
}

void ValueJoiner::begin(const SeriesStart& start) {
  const std::scoped_lock lock(mutex_);
  store_.begin(start.id.series, std::chrono::steady_clock::now());
  report_losses();
}

void ValueJoiner::annotate(const RunId& id, std::span<FrameInfo> frames, std::span<const Arrival> arrivals) {
  for (std::size_t index = 0; index < frames.size(); ++index) {
    FrameInfo& frame = frames[index];
    const Arrival& arrival = arrivals[index];
    const ValueStore::Values own = values_in_user_data(arrival.user_data_json);
    metrics_->count_received(Route::image, own.size());

    std::unique_lock lock(mutex_);
    received_.wait_until(lock, arrival.time + wait_, [&] { return store_.ready(frame.number, own, arrival.time); });
    frame.values.merge(store_.take(frame.number, own, arrival.time));
    if (report_losses().absent == 0) continue;
    for (const auto& [name, value] : frame.values) {
      if (!std::isnan(value)) continue;
      absence_log_.write(log::Level::warning,
                         fmt::format("frame {} of series {} has no value '{}'", frame.number, id.series, name));
    }
  }
}

void ValueJoiner::end(const RunId& /*id*/) {
  const std::scoped_lock lock(mutex_);
  store_.end(std::chrono::steady_clock::now());
  report_losses();
}

ValueLosses ValueJoiner::report_losses() {
  const ValueLosses losses = store_.take_losses();
  metrics_->absent.Increment(static_cast<double>(losses.absent));
  metrics_->late.Increment(static_cast<double>(losses.late));
  metrics_->duplicate.Increment(static_cast<double>(losses.duplicate));
  metrics_->unused.Increment(static_cast<double>(losses.unused));
  metrics_->full.Increment(static_cast<double>(losses.full));
  metrics_->held.Set(static_cast<double>(store_.held()));
  if (losses.late + losses.duplicate + losses.full > 0) {
    discard_log_.write(log::Level::warning,
                       fmt::format("beamline values were discarded: {} late, {} duplicates, {} for lack of room",
                                   losses.late, losses.duplicate, losses.full));
  }
  return losses;
}

}  // namespace ringstream
