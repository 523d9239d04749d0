#include "server/values/standing_values.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace ringstream {

bool StandingValues::set(const std::string& name, double value, Time now) {
  if (!histories_.contains(name) && histories_.size() >= most_value_names) {
    std::erase_if(histories_, [](const auto& each) { return std::isnan(each.second.changes.back().second); });
    if (histories_.size() >= most_value_names) return false;
  }
  History& history = histories_[name];
  history.changes.emplace_back(now, value);
  if (history.changes.size() > most_changes) {
    history.changes.pop_front();
    history.truncated = true;
  }
  return true;
}

std::map<std::string, double> StandingValues::at(Time time) const {
  std::map<std::string, double> values;
  for (const auto& [name, history] : histories_) {
    const auto later = std::partition_point(history.changes.begin(), history.changes.end(),
                                            [&](const auto& change) { return change.first <= time; });
    if (later == history.changes.begin()) {
      if (history.truncated) values[name] = std::numeric_limits<double>::quiet_NaN();
    } else if (const double value = std::prev(later)->second; !std::isnan(value)) {
      values[name] = value;
    }
  }
  return values;
}

}  // namespace ringstream
