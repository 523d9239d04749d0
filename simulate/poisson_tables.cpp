#include "simulate/poisson_tables.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace ringstream {

PoissonTables::PoissonTables(std::span<const double> means) {
  constexpr double top = std::numeric_limits<std::uint32_t>::max();
  tables_.reserve(means.size());
  std::vector<double> cumulative;
  for (const double mean : means) {
    // What lies further out is rarer than one in 2³².
    const double reach = 7 * std::sqrt(mean) + 6;
    Table table{.offset = static_cast<std::uint32_t>(limits_.size()),
                .least = static_cast<std::uint32_t>(std::max(0.0, mean - reach))};
    cumulative.clear();
    double weight = 1;
    double total = 0;
    for (std::uint32_t count = table.least; count <= mean + reach; ++count) {
      cumulative.push_back(total += weight);
      weight *= mean / (count + 1);
    }
    for (const double below : cumulative) limits_.push_back(static_cast<std::uint32_t>(below / total * top));

    std::uint16_t step = 0;
    for (std::uint32_t prefix = 0; prefix < table.guide.size(); ++prefix) {
      while (limits_[table.offset + step] < prefix << (32 - guide_bits)) ++step;
      table.guide[prefix] = step;
    }
    tables_.push_back(table);
  }
}

}  // namespace ringstream
