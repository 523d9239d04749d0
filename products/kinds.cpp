#include "products/product.hpp"
#include "products/settings/values.hpp"

namespace ringstream {

// Each is defined in kinds/.
ProductKind pattern_kind(), cake_kind(), profile_kind(), map_kind(), peak_kind(), regions_kind(), statistics_kind(),
    sum_by_kind();

std::span<const ProductKind> product_kinds() {
  static const std::vector kinds{pattern_kind(), cake_kind(),    profile_kind(),    map_kind(),
                                 peak_kind(),    regions_kind(), statistics_kind(), sum_by_kind()};
  return kinds;
}

void ProductSettings::take_input() const {
  const SettingsTable& table = layers.find("input");
  const auto name = table.get<std::string>(declared_key("input"));
  record.set_text("input", name);
  needs.products.push_back(name);
  needs.pixels = false;
}

std::string ProductSettings::radial_unit() const {
  return read_radial_unit(layers.find("unit"), "unit").value_or(std::string(declared_key("unit").preset));
}

}  // namespace ringstream
