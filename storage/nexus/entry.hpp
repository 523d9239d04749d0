#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "storage/nexus/frame_table.hpp"
#include "storage/nexus/output_data.hpp"
#include "storage/nexus/saved_recipe.hpp"

namespace ringstream::nexus {

/// An NXentry: the results of one recipe, for one series or many.
class Entry {
 public:
  Entry(hdf5::Id file, const std::string& name, const FileNotes& notes, const SeriesStart& first_series);
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;

  [[nodiscard]] bool accepts(const SavedRecipe& recipe) const { return !recipe_ || recipe_->same_as(recipe); }
  /// The first call makes the recipe's outputs.
  void use_recipe(const std::shared_ptr<const SavedRecipe>& recipe, const SeriesHeader& header);

  FrameTable& frames() { return frames_; }
  /// Its frames must be in the table. Returns what could not be saved, if anything.
  std::optional<std::string> add(const Patterns& patterns);
  void flush();
  void finish();

 private:
  OutputData& add_output(const OutputDescription& description, bool is_reduction);
  [[nodiscard]] std::string output_group_name(const std::string& output) const;

  hdf5::Handle group_;
  FrameTable frames_;
  std::shared_ptr<const SavedRecipe> recipe_;
  std::map<std::string, OutputData> outputs_;
};

}  // namespace ringstream::nexus
