#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace ringstream {

/// Draws Poisson counts for a fixed set of means by table look-up, some twenty times faster than
/// `std::poisson_distribution` and the same with every standard library.
class PoissonTables {
 public:
  explicit PoissonTables(std::span<const double> means);

  /// The count of the distribution `index` at the quantile `random` / 2³².
  [[nodiscard]] std::uint32_t draw(std::size_t index, std::uint32_t random) const {
    const Table& table = tables_[index];
    const std::uint32_t* const limits = limits_.data() + table.offset;
    std::uint32_t step = table.guide[random >> (32 - guide_bits)];
    while (random > limits[step]) ++step;
    return table.least + step;
  }

 private:
  static constexpr unsigned guide_bits = 6;

  struct Table {
    std::uint32_t offset = 0;
    std::uint32_t least = 0;
    /// Where to start searching, by the top bits of the random number.
    std::array<std::uint16_t, 1U << guide_bits> guide{};
  };

  std::vector<Table> tables_;
  /// For each table, the largest random number that gives each count from `least` on.
  std::vector<std::uint32_t> limits_;
};

}  // namespace ringstream
