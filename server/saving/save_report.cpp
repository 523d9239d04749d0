#include "server/saving/save_report.hpp"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/registry.h>

#include <vector>

namespace ringstream {

struct SaveReport::Metrics {
  prometheus::Counter& files;
  prometheus::Counter& bytes;
  prometheus::Counter& unsaved;
  prometheus::Gauge& queued;
  prometheus::Gauge& failing;
  /// By `SaveTrouble`.
  std::vector<prometheus::Counter*> troubles;
};

SaveReport::SaveReport(prometheus::Registry& registry) {
  const auto counters = [&](const char* name, const char* help) -> auto& {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
  };
  const auto gauge = [&](const char* name, const char* help) -> auto& {
    return prometheus::BuildGauge().Name(name).Help(help).Register(registry).Add({});
  };
  metrics_ = std::make_unique<Metrics>(
      Metrics{.files = counters("ringstream_save_files_total", "Files begun.").Add({}),
              .bytes = counters("ringstream_save_bytes_total", "Bytes by which saved files have grown.").Add({}),
              .unsaved = counters("ringstream_save_frames_lost_total", "Frames reduced and not saved.").Add({}),
              .queued = gauge("ringstream_save_queue_bytes", "Results that wait for the disk."),
              .failing = gauge("ringstream_save_failing", "1 from an error in saving until a series is saved whole.")});
  auto& errors = counters("ringstream_save_errors_total", "Errors in saving.");
  for (const char* reason : {"create", "write", "slow", "layout"}) {
    metrics_->troubles.push_back(&errors.Add({{"reason", reason}}));
  }
}

SaveReport::~SaveReport() = default;

void SaveReport::trouble(SaveTrouble kind, const std::string& text) {
  throttle_.write(log::Level::error, text);
  const std::scoped_lock lock(mutex_);
  if (!metrics_) return;
  metrics_->troubles[static_cast<std::size_t>(kind)]->Increment();
  metrics_->failing.Set(1);
}

void SaveReport::unsaved(std::uint64_t frames) {
  const std::scoped_lock lock(mutex_);
  if (metrics_) metrics_->unsaved.Increment(static_cast<double>(frames));
}

void SaveReport::written(std::uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (metrics_) metrics_->bytes.Increment(static_cast<double>(bytes));
}

void SaveReport::queued(std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (metrics_) metrics_->queued.Set(static_cast<double>(bytes));
}

void SaveReport::opened(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  open_file_ = path;
  if (metrics_) metrics_->files.Increment();
}

void SaveReport::closed() {
  const std::scoped_lock lock(mutex_);
  open_file_.reset();
}

void SaveReport::finished(const SaveOutcome& outcome) {
  const std::scoped_lock lock(mutex_);
  last_ = outcome;
  if (metrics_ && !outcome.error) metrics_->failing.Set(0);
}

void SaveReport::forget_metrics() {
  const std::scoped_lock lock(mutex_);
  metrics_.reset();
}

std::optional<std::string> SaveReport::open_file() const {
  const std::scoped_lock lock(mutex_);
  return open_file_;
}

std::optional<SaveOutcome> SaveReport::last_outcome() const {
  const std::scoped_lock lock(mutex_);
  return last_;
}

}  // namespace ringstream
