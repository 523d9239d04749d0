#include <atomic>
#include <deque>
#include <future>
#include <mutex>

#include "bench/measurements.hpp"
#include "core/errors.hpp"
#include "gpu/bare_copies.hpp"

namespace ringstream::bench {
namespace {

/// A batch of frames side by side in one buffer. Each is a copy of its own, so that caches hold no more than they would
/// of a real stream.
struct PackedBatch {
  Buffer storage;
  Batch batch;

  PackedBatch(const SyntheticFrames& frames, std::size_t count, Engine& engine, Memory memory)
      : batch{.format = frames.format, .saturation = frames.header.saturation, .memory = memory} {
    // As from a JUNGFRAU, which takes the kernel for signed counts.
    if (frames.format.type == DataType::int16) batch.meaning.negatives = Negatives::data;
    std::vector<std::size_t> offsets{0};
    for (std::size_t index = 0; index < count; ++index) {
      offsets.push_back(offsets.back() + frames.chunks[index % frames.chunks.size()].size());
    }
    storage = engine.allocate_input(offsets.back());
    for (std::size_t index = 0; index < count; ++index) {
      const Buffer& chunk = frames.chunks[index % frames.chunks.size()];
      std::memcpy(storage.data() + offsets[index], chunk.data(), chunk.size());
    }
    if (memory == Memory::device) storage = engine.make_worker()->copy(storage.bytes(), Memory::host, memory);
    for (std::size_t index = 0; index < count; ++index) {
      batch.chunks.emplace_back(storage.bytes().subspan(offsets[index], offsets[index + 1] - offsets[index]));
    }
  }
};

/// Frames a second of each repetition, with `step(worker, turn)` doing `frames` at a time on every worker.
std::vector<double> repeat_on_workers(Engine& engine, std::size_t worker_count, std::size_t frames,
                                      const Options& options, const std::function<void(Worker&, std::size_t)>& step) {
  std::vector<std::unique_ptr<Worker>> workers(worker_count);
  for (auto& worker : workers) worker = engine.make_worker();
  std::atomic<std::size_t> turns = 0;
  const auto rate_over = [&](double seconds) {
    const std::size_t turns_before = turns;
    const auto start = Clock::now();
    std::vector<std::future<void>> running(workers.size());
    for (std::size_t index = 0; index < workers.size(); ++index) {
      running[index] = std::async(std::launch::async, [&, index] {
        do {
          step(*workers[index], turns++);
        } while (seconds_since(start) < seconds);
      });
    }
    for (auto& one : running) one.get();
    return static_cast<double>((turns - turns_before) * frames) / seconds_since(start);
  };
  rate_over(options.seconds / 4);
  std::vector<double> rates(options.repeats);
  for (double& rate : rates) rate = rate_over(options.seconds);
  return rates;
}

/// Checks that are under way. A failure is thrown by a later call. Thread-safe.
class ChecksApart {
 public:
  explicit ChecksApart(std::size_t most) : most_(most) {}

  void add(std::future<void> check) {
    std::unique_lock lock(mutex_);
    running_.push_back(std::move(check));
    if (running_.size() <= most_) return;
    std::future<void> oldest = std::move(running_.front());
    running_.pop_front();
    lock.unlock();
    oldest.get();
  }

  void finish() {
    const std::scoped_lock lock(mutex_);
    for (; !running_.empty(); running_.pop_front()) running_.front().get();
  }

 private:
  const std::size_t most_;
  std::mutex mutex_;
  std::deque<std::future<void>> running_;
};

/// [integration][chunk], for the first chunks. Filters have no plain form, and are compared with the CPU engine.
std::vector<std::vector<std::vector<float>>> expected_intensities(const std::shared_ptr<const Plan>& plan,
                                                                  const SyntheticFrames& frames) {
  const std::size_t chunks = std::min<std::size_t>(frames.chunks.size(), 3);
  std::vector expected(plan->integrations.size(), std::vector<std::vector<float>>(chunks));
  ThreadPool().for_each(expected.size() * chunks, [&](std::size_t task) {
    const std::size_t index = task / chunks;
    const std::size_t chunk = task % chunks;
    if (plan->integrations[index].linear()) {
      expected[index][chunk] = plain_intensity(*plan, plan->integrations[index], frames, chunk);
      return;
    }
    const Batch one{
        .format = frames.format, .saturation = frames.header.saturation, .chunks = {frames.chunks[chunk].bytes()}};
    const Buffer row = make_cpu_engine(1)->make_worker()->reduce(plan, one, Memory::host).integrations[index].intensity;
    expected[index][chunk].assign(row.as<float>().begin(), row.as<float>().end());
  });
  return expected;
}

std::vector<double> reduce_rates(const Context& context, Engine& engine, std::size_t workers, Task task, Memory from) {
  const SyntheticFrames& frames = context.workload.frames();
  const auto plan = context.workload.plan(task);
  const auto expected = expected_intensities(plan, frames);
  const PackedBatch packed(frames, engine.useful_batch(*plan), engine, from);
  const std::size_t count = packed.batch.chunks.size();
  engine.prepare(plan, frames.format.type);
  const auto check = [&](const BatchResult& result, std::size_t turn) {
    for (const ChunkFault fault : result.faults) {
      if (fault != ChunkFault::none) throw Error("a timed frame was rejected: {}", describe(fault));
    }
    // Another row each turn, since checking them all would take longer than making them.
    const std::size_t chunk = turn % std::min(count, expected.front().size());
    const std::size_t row = chunk + turn % ((count - chunk - 1) / frames.chunks.size() + 1) * frames.chunks.size();
    for (std::size_t index = 0; index < expected.size(); ++index) {
      const std::size_t bins = expected[index][chunk].size();
      check_intensity(result.integrations[index].intensity.as<float>().subspan(row * bins, bins),
                      expected[index][chunk]);
    }
  };
  // Checking a fine cake takes a third as long as making its batch. The service too reads results on other threads.
  constexpr std::size_t most_bins_checked_in_place = 100'000;
  const bool apart = expected.back().front().size() > most_bins_checked_in_place;
  ChecksApart checks(workers);
  std::vector rates = repeat_on_workers(engine, workers, count, context.options, [&](Worker& worker, std::size_t turn) {
    BatchResult result = worker.reduce(plan, packed.batch, Memory::host);
    apart ? checks.add(std::async(std::launch::async, check, std::move(result), turn)) : check(result, turn);
  });
  checks.finish();
  return rates;
}

/// The most that the bus can carry of a task: its results come back while its chunks go up.
std::vector<double> two_way_copy_rates(const Context& context, Task task) {
  const auto plan = context.workload.plan(task);
  std::size_t back = 0;
  for (const Integration& integration : plan->integrations) {
    back += integration.matrix->bins * sizeof(float) * (integration.errors == ErrorModel::none ? 1 : 2);
  }
  const auto up = static_cast<std::size_t>(context.workload.mean_chunk_bytes());
  const std::size_t count = 256'000'000 / std::max(up, back) + 1;
  const std::string device = context.engine.device();
  const auto copies = make_bare_copies(std::stoi(device.substr(device.find(':') + 1)), count * up, count * back);
  return repeat_on_workers(context.engine, 1, count, context.options,
                           [&](Worker& /*worker*/, std::size_t /*turn*/) { copies(); });
}

}  // namespace

std::vector<double> reduce_rates(const Context& context, Task task, Memory from) {
  return reduce_rates(context, context.engine, context.engine.useful_workers(), task, from);
}

std::vector<double> copy_rates(const Context& context) {
  const auto count = static_cast<std::size_t>(256e6 / context.workload.mean_chunk_bytes()) + 1;
  const PackedBatch packed(context.workload.frames(), count, context.engine, Memory::host);
  return repeat_on_workers(context.engine, 1, count, context.options, [&](Worker& worker, std::size_t /*turn*/) {
    worker.copy(packed.storage.bytes(), Memory::host, Memory::device);
  });
}

void measure_engine(const Context& context) {
  const Memory memory = context.engine.memory();
  if (memory == Memory::device) {
    const Baseline bus = context.report("bare copy to the card", copy_rates(context));
    context.report("pinned host to host: pattern", reduce_rates(context, Task::pattern, Memory::host), bus);
    const Baseline both_ways =
        context.report("bare copies there and back", two_way_copy_rates(context, Task::pattern_cake_errors));
    context.report("pinned: pattern, cake, errors", reduce_rates(context, Task::pattern_cake_errors, Memory::host),
                   both_ways);
  }
  const std::string place = memory == Memory::device ? "on the card" : "in memory";
  const Baseline pattern = context.report(place + ": pattern", reduce_rates(context, Task::pattern, memory));
  context.report(place + ": pattern, cake, errors", reduce_rates(context, Task::pattern_cake_errors, memory), pattern);
}

void measure_filters(const Context& context) {
  context.report("host to host: sigma clipping", reduce_rates(context, Task::sigma_clip, Memory::host));
  context.report("host to host: median", reduce_rates(context, Task::median, Memory::host));
}

void measure_cpu(const Context& context) {
  const Baseline one = context.report("CPU, 1 core: pattern",
                                      reduce_rates(context, *make_cpu_engine(1), 1, Task::pattern, Memory::host));
  const std::size_t cores = context.options.threads == 0 ? available_cores() : context.options.threads;
  // Threads that share no work show what the machine's cores can give, which is less where they are hyperthreads.
  context.report(fmt::format("CPU, {} separate cores", cores),
                 reduce_rates(context, *make_cpu_engine(1), cores, Task::pattern, Memory::host), one);
  const auto engine = make_cpu_engine(cores);
  context.report(fmt::format("CPU, {} cores: pattern", cores),
                 reduce_rates(context, *engine, engine->useful_workers(), Task::pattern, Memory::host), one);
}

}  // namespace ringstream::bench
