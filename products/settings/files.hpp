#pragma once

#include <map>
#include <string>
#include <string_view>

#include "core/errors.hpp"
#include "products/products.hpp"
#include "reduce/recipe/request.hpp"
#include "settings/table.hpp"

namespace ringstream {

/// Loads what settings name. Its errors are `InputError`s that name the key as well as the file.
class ReductionFiles {
 public:
  /// `inputs` must outlive it.
  ReductionFiles(const SettingsTable& top, const ReductionInputs& inputs);

  /// Fills in `geometry` and `poni_text`.
  void load_calibration(ReductionRequest& request) const;
  /// `key` is "flat" or "dark"; several files are averaged. Reductions that name one file share its image.
  UserImage<float> correction(const SettingsTable& table, const std::string& key);
  static void load_labels(const SettingsTable& table, RegionsRequest& request);

 private:
  const SettingsTable& top_;
  const ReductionInputs& inputs_;
  /// By "KEY:LOCATION"; a caller's own image has no location.
  std::map<std::string, std::shared_ptr<const Image<float>>> images_;
};

/// "FILE" or "FILE::DATASET", so that it holds in any working directory.
std::string absolute_location(const std::string& location);
std::vector<std::string> absolute_locations(std::vector<std::string> locations);

/// Calls `load`, adding the key to its errors.
template <typename Load>
auto loading_for_key(const SettingsTable& table, std::string_view key, const Load& load) {
  try {
    return load();
  } catch (const InputError& error) {
    table.fail(key, fmt::format("{}: {}", table.where(key), error.what()));
  }
}

}  // namespace ringstream
