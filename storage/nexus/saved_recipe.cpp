#include "storage/nexus/saved_recipe.hpp"

#include <zlib.h>

#include <algorithm>

#include "core/errors.hpp"

namespace ringstream::nexus {
namespace {

PackedMask deflate_mask(std::string name, const Mask& mask) {
  std::vector<unsigned char> chunk(compressBound(mask.values.size()));
  uLongf size = chunk.size();
  if (compress2(chunk.data(), &size, mask.values.data(), mask.values.size(), Z_BEST_SPEED) != Z_OK) {
    throw IoError("cannot compress the mask: out of memory");
  }
  chunk.resize(size);
  chunk.shrink_to_fit();
  return {.name = std::move(name), .shape = mask.shape, .chunk = std::move(chunk)};
}

bool same_layout_array(const Array& one, const Array& other) {
  const Bytes first = one.data.bytes();
  const Bytes second = other.data.bytes();
  return one.name == other.name && one.type == other.type && one.shape == other.shape && one.unit == other.unit &&
         std::equal(first.begin(), first.end(), second.begin(), second.end());
}

bool same_saved_output(const OutputDescription& one, const OutputDescription& other) {
  const std::vector<Array>& first = one.layout.arrays;
  const std::vector<Array>& second = other.layout.arrays;
  return one.name == other.name && one.settings_json == other.settings_json &&
         one.layout.labels == other.layout.labels &&
         std::equal(first.begin(), first.end(), second.begin(), second.end(), same_layout_array);
}

}  // namespace

bool SavedRecipe::same_as(const SavedRecipe& other) const {
  if (this == &other) return true;
  return settings_json == other.settings_json && poni_text == other.poni_text && wavelength == other.wavelength &&
         masks == other.masks &&
         std::equal(outputs.begin(), outputs.end(), other.outputs.begin(), other.outputs.end(), same_saved_output);
}

std::shared_ptr<const SavedRecipe> RecipePacker::pack(const std::shared_ptr<const Recipe>& recipe) {
  if (recipe_.lock() == recipe) return saved_;

  const Provenance& provenance = recipe->provenance();
  SavedRecipe saved{.outputs = {recipe->outputs().begin(), recipe->outputs().end()},
                    .settings_json = provenance.settings_json,
                    .poni_text = provenance.poni_text,
                    .wavelength = provenance.wavelength};
  if (provenance.mask) saved.masks.push_back(deflate_mask("mask", *provenance.mask));
  for (const ChannelPlan& plan : recipe->plans()) {
    if (plan.plan->mask.empty()) continue;
    const bool first = &plan == recipe->plans().data();
    saved.masks.push_back(deflate_mask(first ? "applied_mask" : "applied_mask_" + plan.channel, plan.plan->mask));
  }
  saved_ = std::make_shared<const SavedRecipe>(std::move(saved));
  recipe_ = recipe;
  return saved_;
}

}  // namespace ringstream::nexus
