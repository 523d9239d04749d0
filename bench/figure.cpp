#include "bench/figure.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace ringstream::bench {

Spread spread_of(std::vector<double> samples) {
  std::ranges::sort(samples);
  return {.median = (samples[samples.size() / 2] + samples[(samples.size() - 1) / 2]) / 2,
          .least = samples.front(),
          .most = samples.back()};
}

std::string table_heading() {
  return fmt::format("{:<16} {:<38} {:>9} {:<9} {:<19} {}", "Workload", "Measurement", "Median", "", "Range", "Ratio");
}

std::string table_row(const Figure& figure) {
  const auto number = [&](double value) {
    return fmt::format("{:.{}f}", value, figure.unit.starts_with("frames") ? 0 : 2);
  };
  const std::string range = figure.value.least == figure.value.most
                                ? ""
                                : fmt::format("{} to {}", number(figure.value.least), number(figure.value.most));
  const std::string ratio =
      figure.against ? fmt::format("{:.2f} x {}", figure.value.median / figure.against->median, figure.against->name)
                     : "";
  return fmt::format("{:<16} {:<38} {:>9} {:<9} {:<19} {}", figure.workload, figure.name, number(figure.value.median),
                     figure.unit, range, ratio);
}

}  // namespace ringstream::bench
