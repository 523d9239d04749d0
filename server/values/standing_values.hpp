#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <string>

namespace ringstream {

/// How many names there may be among the standing values, and among those of one series.
inline constexpr std::size_t most_value_names = 64;

/// Values that hold until they are changed. Their history is kept, since a frame may be reduced well after it came.
class StandingValues {
 public:
  using Time = std::chrono::steady_clock::time_point;

  /// NaN ends the value. False if there are too many names.
  bool set(const std::string& name, double value, Time now);
  /// NaN where that time lies before the history.
  [[nodiscard]] std::map<std::string, double> at(Time time) const;

 private:
  static constexpr std::size_t most_changes = 16384;

  struct History {
    std::deque<std::pair<Time, double>> changes;
    bool truncated = false;
  };

  std::map<std::string, History> histories_;
};

}  // namespace ringstream
