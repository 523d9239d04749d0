#pragma once

#include <set>

#include "pipeline/sink.hpp"
#include "server/metrics.hpp"

namespace ringstream {

/// Logs and counts each series' start, doubts and end.
class SeriesLog final : public Sink {
 public:
  explicit SeriesLog(Metrics& metrics) : metrics_(metrics) {}

  void begin(const SeriesStart& start) override;
  void use_recipe(const std::shared_ptr<const Recipe>& /*recipe*/, std::uint64_t /*config*/) override {}
  void add(std::span<const FrameInfo> /*frames*/, std::span<const Patterns> patterns) override;
  void lose(const LostFrame& /*frame*/) override {}
  void end(SeriesEnd& end) override;

 private:
  Metrics& metrics_;
  /// The kinds that were counted for this series.
  std::set<std::string> doubts_;
};

}  // namespace ringstream
