#pragma once

// A product is one named result; settings call it a reduction. Each kind has a file in kinds/, which declares its
// settings, reads them, and adds its steps to the graph. The table in kinds.cpp is the only other place that names it.

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "products/graph.hpp"
#include "products/settings/files.hpp"
#include "products/settings/keys.hpp"
#include "products/settings/layers.hpp"

namespace ringstream {

/// One product's settings, read and checked, with its files loaded. Immutable, and it outlives its steps.
class Product {
 public:
  virtual ~Product() = default;

  /// Adds its work to the graph, in which its inputs are already. `reduction` is the one that holds this product.
  /// Throws `InputError`.
  [[nodiscard]] virtual CompiledProduct compile(const Reduction& reduction, GraphBuilder& graph) const = 0;
  /// Throws `InputError` if it contradicts the rest of the request, so that this is found before the first frame.
  virtual void check(const Reduction& /*reduction*/, const ReductionRequest& /*request*/) const {}
  /// What other products may name as `NAME.PART`, such as its regions.
  [[nodiscard]] virtual std::vector<std::string> parts() const { return {}; }
};

/// What a kind reads its settings from, and where it says what it has read.
struct ProductSettings {
  ReductionLayers& layers;
  ReductionFiles& files;
  /// Gets the settings that would give the product again. They are saved with its results.
  SettingsRecord& record;
  ReductionNeeds& needs;

  /// Reads a switch or a number, or its declared default, and records it.
  template <typename T>
  [[nodiscard]] T take(std::string_view key) const {
    return take<T>(layers.find(key), declared_key(key));
  }
  template <typename T>
  [[nodiscard]] T take(const SettingsTable& table, const SettingKey& key) const {
    const T value = table.get<T>(key);
    if constexpr (std::is_same_v<T, bool>) {
      record.set_boolean(key.name, value);
    } else if constexpr (std::is_integral_v<T>) {
      record.set_integer(key.name, static_cast<std::size_t>(value));
    } else {
      record.set_number(key.name, value);
    }
    return value;
  }

  /// Reads and records `input`. The product then reads that one in place of the pixels.
  void take_input() const;
  /// The product's own radial unit, or the one it inherits.
  [[nodiscard]] std::string radial_unit() const;
};

struct ProductKind {
  /// As `kind = "..."` has it.
  std::string_view name;
  /// Those that it brings. It may read the keys of other kinds too.
  std::span<const SettingKey> keys;
  /// A table that has one of these keys is of this kind, unless it states another.
  std::vector<std::string_view> implied_by;
  /// Throws `InputError`.
  std::shared_ptr<const Product> (*read)(const ProductSettings& settings) = nullptr;
  /// A key that makes a reduction one of this kind, and a value that it could have. The page offers these.
  std::string_view example_key;
  std::string_view example;
};

/// A `ProductKind::read` for a product whose constructor reads its settings.
template <typename Kind>
std::shared_ptr<const Product> read_product(const ProductSettings& settings) {
  return std::make_shared<const Kind>(settings);
}

/// The first is that of a table which neither states nor implies a kind.
std::span<const ProductKind> product_kinds();

}  // namespace ringstream
