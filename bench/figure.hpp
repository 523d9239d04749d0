#pragma once

#include <optional>
#include <string>
#include <vector>

namespace ringstream::bench {

struct Spread {
  double median = 0;
  double least = 0;
  double most = 0;
};

Spread spread_of(std::vector<double> samples);

/// What a figure is set against, measured in the same run.
struct Baseline {
  std::string name;
  double median = 0;
};

struct Figure {
  std::string workload;
  std::string name;
  Spread value;
  std::string unit = "frames/s";
  std::optional<Baseline> against;

  [[nodiscard]] Baseline as_baseline() const { return {name, value.median}; }
};

std::string table_heading();
std::string table_row(const Figure& figure);

}  // namespace ringstream::bench
