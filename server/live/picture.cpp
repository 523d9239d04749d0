#include "server/live/picture.hpp"

#include <algorithm>

#include "reduce/motion/motion.hpp"
#include "reduce/recipe/header_checks.hpp"
#include "reduce/recipe/mask_fit.hpp"
#include "reduce/recipe/pixel_tables.hpp"

namespace ringstream::live {
namespace {

constexpr std::size_t most_kept_pictures = 32;
constexpr std::size_t most_kept_picture_bytes = std::size_t{128} << 20U;
/// A browser runs the timers of a hidden page only once a minute.
constexpr std::chrono::minutes unused_picture_kept_for{3};

std::shared_ptr<const Recipe> recipe_for_picture(const Picture& picture, const DetectorState& state) {
  const Shape shape = picture.batch.format.shape;
  std::shared_ptr<const Recipe> own = picture.own_recipe.lock();
  if (state.recipe && state.recipe->plans().front().plan->shape == shape) {
    // Its header may have been completed since the start, so `serves` alone cannot tell.
    const bool is_of_its_series = !state.refuses_frames && state.arrived && state.arrived->id.run == picture.run.run;
    if (state.recipe == own || is_of_its_series || state.recipe->serves(*picture.header, shape)) return state.recipe;
  }
  return own && own->provenance().settings_json == state.request->settings_json ? own : nullptr;
}

std::shared_ptr<const Geometry> geometry_of_picture(const Picture& picture, const Provenance& used) {
  if (!used.geometry || !used.motion) return used.geometry;
  NamedNumbers values = picture.values;
  const auto found = SeriesPoses(*used.motion, *used.geometry, picture.batch.format.shape).locate(values);
  if (!std::holds_alternative<Pose>(found)) return nullptr;
  Pose pose = std::get<Pose>(found);
  // In an energy scan, that pose is the one that all frames share a plan at.
  if (used.motion->wavelength) pose.wavelength = values.at("pose_wavelength");
  return std::make_shared<const Geometry>(at_pose(*used.geometry, pose));
}

Mask mask_without_recipe(const ReductionRequest& request, const SeriesHeader& header, Shape frame) {
  Mask mask(frame);
  if (request.mask && request.mask.image->shape == frame) mask = upside_down_if(request.flip_rows, *request.mask.image);
  if (const auto own = detector_mask(header, "", frame)) add_to_mask(mask, *own);
  return mask;
}

}  // namespace

Image<std::uint8_t> masked_shares(const Mask& mask, const PixelWindow& window) {
  Image<std::uint8_t> shares(window.squares());
  std::vector<std::size_t> masked(shares.shape.columns);
  const std::size_t factor = window.factor;
  for (std::size_t line = 0; line < shares.shape.rows; ++line) {
    const std::size_t rows = std::min(factor, window.size.rows - line * factor);
    std::ranges::fill(masked, 0);
    for (std::size_t row = line * factor; row < line * factor + rows; ++row) {
      const std::uint8_t* const flags = &mask.at(window.top + row, window.left);
      for (std::size_t column = 0; column < window.size.columns; ++column) {
        if (flags[column] != 0) ++masked[column / factor];
      }
    }
    for (std::size_t square = 0; square < masked.size(); ++square) {
      const std::size_t pixels = rows * std::min(factor, window.size.columns - square * factor);
      shares.at(line, square) = static_cast<std::uint8_t>((255 * masked[square] + pixels - 1) / pixels);
    }
  }
  return shares;
}

std::shared_ptr<const Recipe> PictureStore::apply_settings(Picture& picture, const DetectorState& state) {
  std::shared_ptr<const Recipe> recipe = recipe_for_picture(picture, state);
  const bool same_request = picture.request.lock() == state.request;
  // A change reaches the recipe only after the frames that wait, and until then the picture is outdated.
  const bool lags = recipe && recipe->provenance().settings_json != state.request->settings_json;
  picture.request = lags ? nullptr : state.request;
  picture.newest_recipe = state.recipe;
  // Only the series has changed, and what the picture has is still right.
  if (!recipe && same_request) return nullptr;

  ++picture.edition;
  picture.mask = mask_for(picture, state, recipe.get());
  picture.geometry = recipe ? geometry_of_picture(picture, recipe->provenance()) : nullptr;
  picture.rows_reversed = recipe && recipe->plans().front().plan->rows_reversed;
  picture.reducible = recipe != nullptr;
  if (!recipe || recipe != picture.own_recipe.lock()) {
    picture.batch.saturation = picture.header->saturation;
    picture.batch.meaning = pixel_meaning(*state.request, *picture.header);
    apply_count_limits(*state.request, picture.batch);
  }
  return recipe;
}

std::shared_ptr<const Mask> PictureStore::mask_for(const Picture& picture, const DetectorState& state,
                                                   const Recipe* recipe) {
  const std::shared_ptr<const Plan> plan = recipe != nullptr ? recipe->plans().front().plan : nullptr;
  const std::shared_ptr<const void> source = plan ? std::shared_ptr<const void>(plan) : state.request;
  const Shape frame = picture.batch.format.shape;
  const std::scoped_lock lock(mask_mutex_);
  std::shared_ptr<const Mask> mask = made_.mask.lock();
  if (mask && mask->shape == frame && made_.source.lock() == source &&
      (plan || made_.header.lock() == picture.header)) {
    return mask;
  }
  mask = std::make_shared<const Mask>(plan ? plan->mask : mask_without_recipe(*state.request, *picture.header, frame));
  made_ = {.source = source, .header = picture.header, .mask = mask};
  return mask;
}

void PictureStore::keep(std::shared_ptr<const Picture> picture) {
  const std::scoped_lock lock(mutex_);
  const auto place = std::ranges::lower_bound(kept_, picture->id, {}, [](const Kept& one) { return one.picture->id; });
  if (place != kept_.end() && place->picture->id == picture->id) {
    place->picture = std::move(picture);
  } else {
    kept_.insert(place, {.picture = std::move(picture)});
  }
  const auto bytes = [this] {
    std::size_t sum = 0;
    const Mask* counted = nullptr;
    for (const Kept& one : kept_) {
      sum += one.picture->chunk.size();
      if (std::exchange(counted, one.picture->mask.get()) != one.picture->mask.get()) sum += counted->values.size();
    }
    return sum;
  };
  // However large frames are, there is room for the two that running pages ask about and for one that is held.
  while (kept_.size() > most_kept_pictures || (kept_.size() > 3 && bytes() > most_kept_picture_bytes)) {
    kept_.erase(std::ranges::min_element(kept_.begin(), kept_.end() - 2, {},
                                         [](const Kept& one) { return std::pair(one.held, one.used); }));
  }
}

std::shared_ptr<const Picture> PictureStore::find(std::uint64_t id, bool hold) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(kept_, id, [](const Kept& one) { return one.picture->id; });
  if (found == kept_.end()) return nullptr;
  found->used = Clock::now();
  if (hold && !std::exchange(found->held, true)) {
    // Pages do not say when they resume, so the pictures of past pauses must leave room for new ones.
    if (std::ranges::count(kept_, true, &Kept::held) > std::ptrdiff_t{most_kept_pictures / 2}) {
      std::ranges::min_element(kept_, {}, [](const Kept& one) { return std::pair(!one.held, one.used); })->held = false;
    }
  }
  return found->picture;
}

void PictureStore::forget_unused(std::uint64_t spared) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(kept_, [&](const Kept& one) {
    return one.picture->id != spared && Clock::now() - one.used > unused_picture_kept_for;
  });
}

}  // namespace ringstream::live
