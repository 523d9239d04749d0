#include "server/live/live_store.hpp"

#include <algorithm>

#include "products/graph.hpp"
#include "reduce/motion/motion.hpp"
#include "reduce/recipe/request.hpp"
#include "sources/values/panda_stream.hpp"

namespace ringstream::live {
namespace {

/// For the waterfalls of all reductions together.
constexpr std::size_t waterfall_budget = std::size_t{64} << 20U;

}  // namespace

void LiveStore::begin(const SeriesStart& start) {
  const std::scoped_lock lock(mutex_);
  overview_.start = start;
  overview_.end.reset();
  overview_version_ = ++changes_;
  progress_.reached = 0;
  if (Clock::now() - last_frame_ > std::chrono::seconds(1)) {
    counted_from_.reset();
    progress_.rate = 0;
  }
}

void LiveStore::use_request(const ReductionRequest& request) {
  const std::scoped_lock lock(mutex_);
  requested_names_.emplace();
  for (const Reduction& reduction : request.reductions) requested_names_->insert(reduction.output_name());
  overview_version_ = ++changes_;
}

bool LiveStore::is_turned_on(const StoredProduct& product) const {
  return !requested_names_ || requested_names_->contains(product.name);
}

void LiveStore::use_recipe(const std::shared_ptr<const Recipe>& recipe, std::uint64_t config) {
  const std::scoped_lock lock(mutex_);
  if (overview_.start) overview_.header = overview_.start->header;
  overview_version_ = ++changes_;
  if (recipe == overview_.recipe && config == overview_.config) return;
  values_from_.clear();
  std::vector<StoredProduct> before = std::exchange(products_, {});
  for (const OutputDescription& output : recipe->outputs()) {
    StoredProduct& product = products_.emplace_back(StoredProduct{.name = output.name, .newest = output.layout});
    const auto found = std::ranges::find(before, output.name, &StoredProduct::name);
    // A frame's row stays until its successor is there, so that a product that goes on is never without a result. A
    // sum's could be long in coming.
    if (found != before.end() &&
        (found->settings_json == output.settings_json || (output.row_per_frame && found->keeper))) {
      product = std::move(*found);
      product.outdated = product.outdated || product.settings_json != output.settings_json;
    }
    if (found != before.end()) before.erase(found);
    product.settings_json = output.settings_json;
    product.row_per_frame = output.row_per_frame;
  }
  // Operators, and what is made from them, are not among the outputs. They go on while the graph has them.
  for (StoredProduct& product : before) {
    product.outdated = true;
    const bool in_graph = std::ranges::count(recipe->graph().nodes, product.name, &Node::product) > 0;
    if (in_graph && product.settings_json.empty()) products_.push_back(std::move(product));
  }
  overview_.recipe = recipe;
  overview_.config = config;
}

void LiveStore::add(std::span<const FrameInfo> frames, std::span<const Patterns> patterns) {
  const std::scoped_lock lock(mutex_);
  const auto is_value = [](const Array& array) { return array.name.starts_with("value_"); };
  for (const Patterns& one : patterns) {
    if (row_count(one) == 0 && std::ranges::any_of(one.arrays, &Array::per_frame)) continue;
    if (values_from_.empty() && std::ranges::any_of(one.arrays, is_value)) values_from_ = one.name;
    keep(one, one.name == values_from_);
    note_doubts(one);
  }
  if (frames.empty()) return;
  progress_.reduced += frames.size();
  progress_.reached = frames.back().number + 1;
  measure_rate();
}

void LiveStore::keep(const Patterns& patterns, bool with_beamline_values) {
  auto product = std::ranges::find(products_, patterns.name, &StoredProduct::name);
  if (product == products_.end())
    product =
        products_.insert(product, {.name = patterns.name, .row_per_frame = describe_by_arrays(patterns).row_per_frame});
  const bool restart =
      std::exchange(product->outdated, false) || !product->keeper || !product->keeper->continues_with(patterns);
  if (restart) product->keeper.emplace(patterns, product->row_per_frame, waterfall_budget / products_.size());
  const std::size_t trends = product->keeper->history().trends.size();
  product->keeper->add(patterns, with_beamline_values);
  product->newest = slice_rows(patterns, row_count(patterns) - 1, 1);
  if (overview_.recipe) product->wavelength = overview_.recipe->provenance().wavelength;
  if (const Array* own = find_array(product->newest, pose_wavelength_array); own && own->type == DataType::float64) {
    product->wavelength = own->data.as<const double>().front();
  }
  product->version = ++changes_;
  if (restart || product->keeper->history().trends.size() != trends) overview_version_ = changes_;
}

void LiveStore::note_doubts(const Patterns& patterns) {
  if (patterns.doubts == overview_.doubts && patterns.id.series == overview_.doubted_series) return;
  overview_.doubts = patterns.doubts;
  overview_.doubted_series = patterns.id.series;
  overview_version_ = ++changes_;
}

void LiveStore::measure_rate() {
  last_frame_ = Clock::now();
  if (counted_from_) {
    const std::chrono::duration<double> passed = last_frame_ - *counted_from_;
    if (passed < std::chrono::seconds(1)) return;
    progress_.rate = static_cast<double>(progress_.reduced - counted_) / passed.count();
  }
  counted_from_ = last_frame_;
  counted_ = progress_.reduced;
}

void LiveStore::lose(const LostFrame& frame) {
  const std::scoped_lock lock(mutex_);
  progress_.reached = frame.number + 1;
}

void LiveStore::end(SeriesEnd& end) {
  const std::scoped_lock lock(mutex_);
  overview_.end = end;
  // No row carries it.
  if (const auto found = end.doubts.find(doubt::captures); found != end.doubts.end()) {
    overview_.doubts.insert(*found);
    overview_.doubted_series = end.id.series;
  }
  overview_version_ = ++changes_;
  // Gives the last batch's memory back to the engine.
  for (StoredProduct& product : products_) {
    for (Array& array : product.newest.arrays) {
      if (array.per_frame()) array.data = Buffer::copy_of(Bytes(array.data.bytes()));
    }
  }
}

std::optional<Overview> LiveStore::overview(std::uint64_t& version) const {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(version, overview_version_) == overview_version_) return std::nullopt;
  Overview overview = overview_;
  for (const StoredProduct& product : products_) {
    if (!is_turned_on(product)) continue;
    const History* const history = product.keeper ? &product.keeper->history() : nullptr;
    overview.reductions.push_back(Overview::Reduction::of(product.name, product.settings_json, product.newest, history));
  }
  return overview;
}

const LiveStore::StoredProduct* LiveStore::changed(const std::string& name, std::uint64_t& version) const {
  const auto product = std::ranges::find(products_, name, &StoredProduct::name);
  if (product == products_.end() || !product->keeper || !is_turned_on(*product)) {
    version = 0;
    return nullptr;
  }
  return std::exchange(version, product->version) == product->version ? nullptr : &*product;
}

std::optional<NewestRow> LiveStore::newest(const std::string& name, std::uint64_t& version) const {
  const std::scoped_lock lock(mutex_);
  const StoredProduct* const product = changed(name, version);
  return product ? std::optional(NewestRow{product->newest, product->wavelength}) : std::nullopt;
}

std::optional<History> LiveStore::history(const std::string& name, std::uint64_t& version) const {
  const std::scoped_lock lock(mutex_);
  const StoredProduct* const product = changed(name, version);
  return product && product->keeper ? std::optional(product->keeper->snapshot()) : std::nullopt;
}

void LiveStore::read_rows(const std::string& /*name*/, const FrameStretch& /*frames*/, const TakeRows& /*take*/) const {}

std::optional<PixelFrame> LiveStore::frame_at(const MapPixel& /*pixel*/) const { return std::nullopt; }

std::set<std::string> LiveStore::names_with_results() const {
  const std::scoped_lock lock(mutex_);
  std::set<std::string> names;
  for (const StoredProduct& product : products_) {
    if (product.keeper && is_turned_on(product)) names.insert(product.name);
  }
  return names;
}

Progress LiveStore::progress() const {
  const std::scoped_lock lock(mutex_);
  Progress progress = progress_;
  // A slow detector keeps its rate between frames; one that has stopped does not.
  const std::chrono::duration<double> quiet = Clock::now() - last_frame_;
  if (quiet > std::chrono::seconds(1) && (overview_.end || quiet.count() * progress.rate > 3)) progress.rate = 0;
  return progress;
}

}  // namespace ringstream::live
