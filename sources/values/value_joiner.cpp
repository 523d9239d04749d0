#include "sources/values/value_joiner.hpp"

#include <zmq.hpp>

#include <cmath>
#include <filesystem>

#include "core/errors.hpp"
#include "core/thread_name.hpp"

namespace ringstream {
namespace {

struct ValueEndpoint {
  zmq::context_t context;
  zmq::socket_t socket;
};

void receive_value_messages(const std::stop_token& stop, ValueEndpoint from,
                            const std::function<void(std::string_view)>& receive) {
  name_this_thread("values");
  const std::stop_callback interrupt(stop, [&] { from.context.shutdown(); });
  log::Throttle throttle;
  while (true) {
    try {
      zmq::message_t part;
      if (from.socket.recv(part) && !part.more()) receive(part.to_string_view());
    } catch (const zmq::error_t& error) {
      if (error.num() == EINTR) continue;
      if (error.num() != ETERM) log::error("the socket for values has failed: {}", error.what());
      return;
    } catch (const std::exception& error) {
      throttle.write(log::Level::warning, fmt::format("a message of values is ignored: {}", error.what()));
    }
  }
}

double date_of_arrival(const Arrival& arrival) {
  const auto age = std::chrono::steady_clock::now() - arrival.time;
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch() - age).count();
}

}  // namespace

ValueJoiner::ValueJoiner(std::vector<std::string> expected, const SettingsTable& settings,
                         prometheus::Registry& registry)
    : wait_(settings.get<std::chrono::steady_clock::duration>("values_wait")),
      registry_(registry),
      store_({}),
      logs_(LogRules(settings)) {
  for (const auto& asked : read_value_places(settings)) {
    if (!is_value_name(asked.first)) settings.refuse("value", "names of 1 to 64 ASCII characters, no space or slash");
    loading_for_key(settings, "value", [&] { take_from(asked.first, ValuePlace(asked.second)); });
  }
  expect(std::move(expected));
}

void ValueJoiner::take_from(const std::string& name, const ValuePlace& place) {
  if (place.constant) {
    const std::scoped_lock lock(mutex_);
    store_.add({.values = {{name, {*place.constant}}}}, {});
    if (store_.take_losses().full > 0) throw InputError("there are more than {} constants", most_value_names);
    learn_units({{name, place.unit}});
    return;
  }
  asked_.push_back(name);
  if (place.file.empty()) {
    if (place.item != name) renamed_[name] = place.item;
    return;
  }
  if (std::error_code ignored; !std::filesystem::exists(place.file, ignored)) {
    if (!std::filesystem::exists(std::filesystem::path(place.file).parent_path(), ignored))
      throw InputError("there is no file {}, nor its folder", place.file);
    log::warning("the log {} is not there yet; until it is, {} must come in messages", place.file, name);
  }
  followers_.emplace_back(name, place, [this, name](ValueLog log) {
    const std::scoped_lock lock(mutex_);
    learn_units({{name, log.unit}});
    logs_.replace(name, std::move(log), std::chrono::steady_clock::now());
    received_.notify_all();
  });
}

void ValueJoiner::learn_units(const ValueUnits& more) {
  constexpr std::size_t most_units = 4096;
  if (std::ranges::includes(*units_, more)) return;
  ValueUnits all = *units_;
  for (const auto& [name, unit] : more) {
    if (unit.empty()) {
      all.erase(name);
    } else if (all.size() < most_units || all.contains(name)) {
      all[name] = unit;
    }
  }
  for (const auto& [name, carried] : renamed_) {
    if (more.contains(carried)) all[name] = more.at(carried);
  }
  if (all != *units_) units_ = std::make_shared<const ValueUnits>(std::move(all));
}

ValueJoiner::Receipt ValueJoiner::receive(std::string_view message, Route route) {
  ValueMessage parsed;
  try {
    parsed = parse_value_message(message);
  } catch (const InputError&) {
    malformed_.Increment();
    throw;
  }
  Receipt receipt;
  for (const auto& [name, numbers] : parsed.values) receipt.received += numbers.size();

  const std::scoped_lock lock(mutex_);
  const auto now = std::chrono::steady_clock::now();
  learn_units(parsed.units);
  std::uint64_t without_room = 0;
  for (const auto& [name, numbers] : parsed.values) {
    std::vector<ValueLog::Sample> samples(parsed.times.size());
    for (std::size_t index = 0; index < samples.size(); ++index) samples[index] = {parsed.times[index], numbers[index]};
    if (samples.empty()) {
      logs_.forget(name);
    } else if (!logs_.add(name, samples, now)) {
      without_room += samples.size();
    }
  }
  full_.Increment(static_cast<double>(without_room));
  if (!parsed.times.empty()) parsed.values.clear();
  store_.add(parsed, now);
  received_.notify_all();
  const ValueLosses losses = report_losses();
  count_received(route, receipt.received);
  receipt.discarded = losses.late + losses.duplicate + losses.full + without_room;
  return receipt;
}

ValueStore::Values ValueJoiner::standing() const {
  const std::scoped_lock lock(mutex_);
  return store_.standing(std::chrono::steady_clock::now());
}

ValueUnits ValueJoiner::units() const {
  const std::scoped_lock lock(mutex_);
  return *units_;
}

void ValueJoiner::expect(std::vector<std::string> names) {
  names.insert(names.end(), asked_.begin(), asked_.end());
  const std::scoped_lock lock(mutex_);
  store_.expect(std::move(names));
}

void ValueJoiner::expect_a_source() {
  const std::scoped_lock lock(mutex_);
  store_.expect_a_source();
}

void ValueJoiner::expect_captures(const CaptureQueue::Rules& rules) {
  const std::scoped_lock lock(mutex_);
  captures_.emplace(rules);
  mismatches_ = &add_counter(registry_, "panda_mismatches_total",
                             "Series whose frames and the PandABox's captures were not one for one.");
}

void ValueJoiner::announce_series() {
  const std::scoped_lock lock(mutex_);
  ++announced_;
  received_.notify_all();
}

Doubts ValueJoiner::doubts() const {
  const std::scoped_lock lock(mutex_);
  return doubts_;
}

void ValueJoiner::receive(const panda::Event& event) {
  const std::scoped_lock lock(mutex_);
  if (!captures_) return;
  if (const auto* captures = std::get_if<panda::Captures>(&event))
    count_received(Route::panda, captures->numbers.size());
  captures_->add(event, std::chrono::steady_clock::now());
  received_.notify_all();
  report_losses();
}

void ValueJoiner::store_captures(std::uint64_t end) {
  if (!captures_) return;
  for (ValueMessage& message : captures_->take(end, std::chrono::steady_clock::now())) {
    for (const auto& [name, field] : renamed_) {
      if (const auto found = message.values.find(field); found != message.values.end())
        message.values[name] = found->second;
    }
    learn_units(message.units);
    store_.add(message, std::chrono::steady_clock::now());
  }
}

void ValueJoiner::use_as_positions(const std::vector<std::string>& names) {
  const std::scoped_lock lock(mutex_);
  store_.use_as_positions(names);
}

void ValueJoiner::begin(const SeriesStart& start) {
  const std::scoped_lock lock(mutex_);
  store_.begin(start.id.series, std::chrono::steady_clock::now());
  ++begun_;
  doubts_.clear();
  if (captures_) captures_->begin(start.expected, start.joined_late);
  logs_.begin_series(std::chrono::steady_clock::now());
  learn_units(start.header->value_units);
  dates_by_arrival_ = start.clock != "none";
  frame_time_ = start.header->frame_time;
  arrival_origin_.reset();
  report_losses();
}

ValueStore::Values ValueJoiner::carried_by(FrameInfo& frame, const Arrival* arrival, ValueStore::Values own) {
  if (frame.units) learn_units(*frame.units);
  if (std::isnan(frame.timestamp) && dates_by_arrival_) {
    if (arrival != nullptr && (!arrival_origin_ || std::isnan(frame.time))) {
      frame.timestamp = date_of_arrival(*arrival) - (std::isnan(frame.exposure) ? 0 : frame.exposure);
      // The detector's own clock has no jitter, so it gives the later frames' times.
      if (!std::isnan(frame.time)) arrival_origin_ = frame.timestamp - frame.time;
    } else if (arrival_origin_) {
      frame.timestamp = *arrival_origin_ + frame.time;
    }
  }
  own.insert(frame.values.begin(), frame.values.end());
  for (const auto& [name, carried] : renamed_) {
    if (const auto found = own.find(carried); found != own.end()) own[name] = found->second;
  }
  return own;
}

void ValueJoiner::wait_for_values(std::unique_lock<std::mutex>& lock, const FrameInfo& frame,
                                  const ValueStore::Values& own, ValueStore::Time arrival) {
  // A slow log's next sample is waited for, but not for so long that fast frames would fill the buffer.
  constexpr double most_frames_held = 256;
  constexpr double most_seconds = 10;
  const double period = frame_time_ > 0 ? *frame_time_ : frame.exposure;
  const auto patience = std::chrono::duration_cast<LiveLogs::Duration>(
      std::chrono::duration<double>(period > 0 ? std::min(most_seconds, most_frames_held * period) : 1));
  while (true) {
    const auto now = std::chrono::steady_clock::now();
    store_captures(frame.number + 1);
    const std::optional<ValueStore::Time> capture_due = captures_ ? captures_->awaited_until() : std::nullopt;
    const std::optional<ValueStore::Time> due = logs_.awaited_until(frame, arrival + patience);
    ValueStore::Values with_logs;
    if (!logs_.empty()) logs_.read(frame, with_logs = own);
    if (!due && !capture_due && store_.ready(frame.number, logs_.empty() ? own : with_logs, arrival)) return;
    const ValueStore::Time deadline = std::max(arrival, due.value_or(arrival)) + wait_;
    if (now >= deadline) return;
    received_.wait_until(lock, std::min(deadline, capture_due.value_or(deadline)));
  }
}

void ValueJoiner::annotate_lost(std::uint64_t end, std::vector<UnreducedFrame>& frames) {
  std::vector<ValueStore::Values> sent(frames.size());
  ValueUnits units;
  for (std::size_t index = 0; index < frames.size(); ++index) {
    if (const auto& arrival = frames[index].arrival) sent[index] = values_in_user_data(arrival->user_data_json, &units);
  }
  std::unique_lock lock(mutex_);
  learn_units(units);
  for (std::size_t index = 0; index < frames.size(); ++index) {
    auto& [info, arrival] = frames[index];
    info.values = carried_by(info, arrival ? &*arrival : nullptr, std::move(sent[index]));
    if (captures_)
      captures_->note_frame({info.number, info.time, info.exposure},
                            arrival ? arrival->time : std::chrono::steady_clock::now());
    if (arrival && index + 1 == frames.size() && !store_.has_passed(info.number))
      wait_for_values(lock, info, info.values, arrival->time);
  }
  store_captures(end);
  std::map<std::uint64_t, ValueStore::Values> others = store_.take_passed_over(end, std::chrono::steady_clock::now());
  for (auto& [info, arrival] : frames) {
    logs_.read(info, info.values);
    if (auto known = others.extract(info.number)) info.values.merge(known.mapped());
  }
  for (auto& [number, values] : others) frames.push_back({.info = {.number = number, .values = std::move(values)}});
  for (UnreducedFrame& frame : frames) frame.info.units = units_;
  report_losses();
}

void ValueJoiner::annotate(const RunId& id, std::span<FrameInfo> frames, std::span<const Arrival> arrivals) {
  for (std::size_t index = 0; index < frames.size(); ++index) {
    FrameInfo& frame = frames[index];
    const Arrival& arrival = arrivals[index];
    ValueUnits units;
    ValueStore::Values own = values_in_user_data(arrival.user_data_json, &units);

    std::unique_lock lock(mutex_);
    learn_units(units);
    own = carried_by(frame, &arrival, std::move(own));
    count_received(Route::image, own.size());
    if (captures_) captures_->note_frame({frame.number, frame.time, frame.exposure}, arrival.time);
    wait_for_values(lock, frame, own, arrival.time);
    logs_.read(frame, own);
    frame.values.merge(store_.take(frame.number, own, arrival.time));
    frame.units = units_;
    logs_.settle(frame);
    if (report_losses().absent == 0) continue;
    for (const auto& [name, value] : frame.values) {
      if (!std::isnan(value)) continue;
      absence_log_.write(log::Level::warning,
                         fmt::format("frame {} of series {} has no value '{}'", frame.number, id.series, name));
    }
  }
}

void ValueJoiner::judge_captures(std::unique_lock<std::mutex>& lock, const RunId& id) {
  if (!captures_) return;
  while (const std::optional<CaptureQueue::Time> due = captures_->unsettled_until(announced_ > begun_)) {
    if (std::chrono::steady_clock::now() >= *due) break;
    received_.wait_until(lock, *due);
  }
  const CaptureQueue::Verdict verdict = captures_->end(announced_ > begun_, std::chrono::steady_clock::now());
  ended_series_ = id.series;
  if (!verdict.lack.empty()) {
    capture_log_.write(log::Level::warning,
                       fmt::format("series {} has no captures of the PandABox: {}", id.series, verdict.lack));
  }
  if (verdict.mismatch.empty()) return;
  doubts_[doubt::captures] = verdict.mismatch;
  mismatches_->Increment();
  mismatch_log_.write(log::Level::error, fmt::format("series {}: {}", id.series, verdict.mismatch));
}

void ValueJoiner::end(const RunId& id) {
  std::unique_lock lock(mutex_);
  judge_captures(lock, id);
  store_.end(std::chrono::steady_clock::now());
  report_losses();
}

ValueLosses ValueJoiner::report_losses() {
  ValueLosses losses = store_.take_losses();
  if (captures_) {
    const ValueLosses more = captures_->take_losses();
    losses.unused += more.unused;
    losses.full += more.full;
    if (captures_->take_late_mismatch()) {
      mismatches_->Increment();
      mismatch_log_.write(log::Level::error,
                          fmt::format("captures of the PandABox are left over after series {}, so its frames may have "
                                      "the values of others; its results do not say so",
                                      ended_series_.value_or(0)));
    }
  }
  absent_.Increment(static_cast<double>(losses.absent));
  late_.Increment(static_cast<double>(losses.late));
  duplicate_.Increment(static_cast<double>(losses.duplicate));
  unused_.Increment(static_cast<double>(losses.unused));
  full_.Increment(static_cast<double>(losses.full));
  held_.Set(static_cast<double>(store_.held()));
  if (losses.late + losses.duplicate + losses.full > 0) {
    discard_log_.write(log::Level::warning,
                       fmt::format("beamline values were discarded: {} late, {} duplicates, {} for lack of room",
                                   losses.late, losses.duplicate, losses.full));
  }
  return losses;
}

ValueSocket::ValueSocket(const ValueSocketOptions& options, std::function<void(std::string_view)> receive) {
  constexpr int queued_messages = 256;
  constexpr int silent_seconds = 10;
  ValueEndpoint endpoint;
  zmq::socket_t& socket = endpoint.socket;
  socket = zmq::socket_t(endpoint.context, options.subscribe ? zmq::socket_type::sub : zmq::socket_type::pull);
  socket.set(zmq::sockopt::linger, 0);
  socket.set(zmq::sockopt::ipv6, options.endpoint.find('[') != std::string::npos);
  socket.set(zmq::sockopt::rcvhwm, queued_messages);
  // ZeroMQ drops the peer of a longer message for good, so one that is merely too long is let in and refused by name.
  socket.set(zmq::sockopt::maxmsgsize, static_cast<std::int64_t>(16 * ValueMessage::most_bytes));
  socket.set(zmq::sockopt::tcp_keepalive, 1);
  socket.set(zmq::sockopt::tcp_keepalive_idle, silent_seconds);
  socket.set(zmq::sockopt::tcp_keepalive_intvl, silent_seconds);
  if (options.subscribe) socket.set(zmq::sockopt::subscribe, "");
  try {
    if (options.bind) {
      socket.bind(options.endpoint);
    } else {
      socket.connect(options.endpoint);
    }
  } catch (const zmq::error_t& error) {
    if (error.num() == EADDRINUSE)
      throw IoError("cannot listen for values at {}: the port is in use", options.endpoint);
    throw InputError("values_source '{}': {}; expected an endpoint such as tcp://127.0.0.1:5601", options.endpoint,
                     error.what());
  }
  thread_ = std::jthread(receive_value_messages, std::move(endpoint), std::move(receive));
}

}  // namespace ringstream
