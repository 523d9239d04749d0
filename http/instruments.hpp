#pragma once

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/registry.h>

namespace ringstream {

/// Metrics without labels. `name` gets the program's prefix.
inline prometheus::Counter& add_counter(prometheus::Registry& to, const std::string& name, const std::string& help) {
  return prometheus::BuildCounter().Name("ringstream_" + name).Help(help).Register(to).Add({});
}

inline prometheus::Gauge& add_gauge(prometheus::Registry& to, const std::string& name, const std::string& help) {
  return prometheus::BuildGauge().Name("ringstream_" + name).Help(help).Register(to).Add({});
}

}  // namespace ringstream
