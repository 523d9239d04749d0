#include "server/live/live_store.hpp"

#include <algorithm>
#include <numeric>

#include "products/graph.hpp"
#include "reduce/recipe/map_arrays.hpp"
#include "reduce/recipe/request.hpp"
#include "sources/values/panda_stream.hpp"

namespace ringstream::live {
namespace {

/// For the waterfalls of all reductions together.
constexpr std::size_t waterfall_budget = std::size_t{128} << 20U;

constexpr std::size_t most_remembered_files = 16384;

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
    product.origin = RowOrigin::of(output, recipe->provenance().settings_json);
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

bool LiveStore::defers(std::span<const FrameInfo> frames, std::span<const Patterns> patterns) {
  const std::scoped_lock lock(mutex_);
  take_in_deferred_ = [this, frames, patterns] { take_in(frames, patterns); };
  return true;
}

void LiveStore::add(std::span<const FrameInfo> /*frames*/, std::span<const Patterns> /*patterns*/) {
  const auto lock = lock_up_to_date();
}

std::unique_lock<std::mutex> LiveStore::lock_up_to_date() const {
  std::unique_lock lock(mutex_);
  if (take_in_deferred_) std::exchange(take_in_deferred_, nullptr)();
  return lock;
}

void LiveStore::take_in(std::span<const FrameInfo> frames, std::span<const Patterns> patterns) {
  const auto is_value = [](const Array& array) { return array.name.starts_with("value_"); };
  for (const Patterns& one : patterns) {
    if (row_count(one) == 0 && std::ranges::any_of(one.arrays, &Array::per_frame)) continue;
    if (values_from_.empty() && std::ranges::any_of(one.arrays, is_value)) values_from_ = one.name;
    keep(one, one.name == values_from_);
    note_doubts(one);
  }
  forget_oldest_rows();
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
  keep_past(*product, patterns);
  product->wavelength = own_wavelength_or(product->newest, product->wavelength);
  product->version = ++changes_;
  if (restart || product->keeper->history().trends.size() != trends) overview_version_ = changes_;
}

void LiveStore::keep_past(StoredProduct& product, const Patterns& patterns) {
  if (is_scan_map(patterns)) {
    const bool goes_on = product.mapped_run == patterns.id.run || has_map_flag(patterns, map_continues_array);
    if (product.motors.empty() || !goes_on) begin_map(product, patterns);
    product.mapped_run = patterns.id.run;
    return;
  }
  product.kept.add(patterns, product.wavelength, product.origin, block_bytes_);
  for (StoredProduct& map : products_) {
    if (map.mapped_input == product.name) keep_positions(map, patterns);
  }
}

void LiveStore::begin_map(StoredProduct& map, const Patterns& first) {
  if (!overview_.recipe) return;
  const std::vector<Node>& nodes = overview_.recipe->graph().nodes;
  const auto node = std::ranges::find(nodes, map.name, &Node::product);
  if (node == nodes.end()) return;
  map.mapped_input = nodes[node->input].product;
  map.motors = find_array(first, "mean")->dims;
  std::ranges::reverse(map.motors);
  map.kept = {};
  // The map comes after the first rows of its input.
  const auto input = std::ranges::find(products_, map.mapped_input, &StoredProduct::name);
  if (input == products_.end()) return;
  const FrameStretch since{first.id.run, find_array(first, "frame")->data.as<const std::uint64_t>().front(),
                           UINT64_MAX};
  for (const KeptBlock& block : input->kept.blocks_of(since)) {
    block.read(since, [&](const NewestRow& rows) { keep_positions(map, rows.patterns); });
  }
}

void LiveStore::keep_positions(StoredProduct& map, const Patterns& input) const {
  const Array* const frames = find_array(input, "frame");
  if (frames == nullptr) return;
  Patterns positions{.id = input.id, .arrays = {*frames}};
  for (const std::string& axis : map.motors) {
    // An axis has this ending if the motor's own name is taken.
    const Array* values = find_array(input, "value_" + axis);
    if (values == nullptr) values = find_array(input, "value_" + axis.substr(0, axis.rfind("_position")));
    if (values == nullptr || values->type != DataType::float64) return;
    positions.arrays.push_back(*values);
  }
  map.kept.add(positions, std::nullopt, nullptr, block_bytes_);
}

void LiveStore::forget_oldest_rows() {
  const auto bytes_of = [](const StoredProduct& product) { return product.kept.bytes(); };
  while (std::transform_reduce(products_.begin(), products_.end(), std::size_t{0}, std::plus(), bytes_of) >
         past_bytes_) {
    StoredProduct& largest = *std::ranges::max_element(products_, {}, bytes_of);
    const History& own = largest.keeper->history();
    const KeptBlock* const oldest = largest.kept.oldest();
    std::vector<TellingFrame> telling;
    // A spike in any product is a reason to look at this one's row.
    for (const StoredProduct& product : products_) {
      if (oldest == nullptr || own.by_result || own.id.run != oldest->run() || !product.keeper) continue;
      const History& history = product.keeper->history();
      if (history.by_result || history.id.run != own.id.run) continue;
      add_telling_frames(history, oldest->first, oldest->last, telling);
    }
    largest.kept.forget_oldest(telling, own);
  }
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
  if (end.file && !end.file_error) whole_files_.emplace_back(end.id.run, *end.file);
  if (whole_files_.size() > most_remembered_files) whole_files_.pop_front();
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
  const auto lock = lock_up_to_date();
  if (std::exchange(version, overview_version_) == overview_version_) return std::nullopt;
  Overview overview = overview_;
  for (const StoredProduct& product : products_) {
    if (!is_turned_on(product)) continue;
    const History* const history = product.keeper ? &product.keeper->history() : nullptr;
    overview.reductions.push_back(
        Overview::Reduction::of(product.name, product.settings_json, product.newest, history));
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
  const auto lock = lock_up_to_date();
  const StoredProduct* const product = changed(name, version);
  return product ? std::optional(NewestRow{product->newest, product->wavelength}) : std::nullopt;
}

std::optional<History> LiveStore::history(const std::string& name, std::uint64_t& version) const {
  const auto lock = lock_up_to_date();
  const StoredProduct* const product = changed(name, version);
  return product && product->keeper ? std::optional(product->keeper->snapshot()) : std::nullopt;
}

void LiveStore::read_rows(const std::string& name, const FrameStretch& frames, const TakeRows& take) const {
  for (const KeptBlock& block : stretch(name, frames).blocks) block.read(frames, take);
}

LiveStore::Stretch LiveStore::stretch(const std::string& name, const FrameStretch& frames) const {
  const auto lock = lock_up_to_date();
  const auto product = std::ranges::find(products_, name, &StoredProduct::name);
  if (product == products_.end() || !product->motors.empty()) return {};
  return {product->kept.blocks_of(frames), product->kept.whole_from(frames.run)};
}

std::vector<std::shared_ptr<const RowOrigin>> LiveStore::origins() const {
  const auto lock = lock_up_to_date();
  std::vector<std::shared_ptr<const RowOrigin>> all;
  for (const StoredProduct& product : products_) {
    if (product.origin && is_turned_on(product)) all.push_back(product.origin);
  }
  return all;
}

std::optional<std::string> LiveStore::whole_file_of(const std::string& run) const {
  const auto lock = lock_up_to_date();
  const auto found = std::ranges::find(whole_files_, run, &std::pair<std::string, std::string>::first);
  return found == whole_files_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<PixelFrame> LiveStore::frame_at(const MapPixel& pixel) const {
  std::unique_lock lock = lock_up_to_date();
  const auto map = std::ranges::find(products_, pixel.map, &StoredProduct::name);
  if (map == products_.end() || map->motors.empty()) return std::nullopt;
  std::deque<KeptBlock> blocks = map->kept.recent();
  lock.unlock();
  // The map that the page has knows nothing of later series.
  while (!blocks.empty() && blocks.back().run() != pixel.run) blocks.pop_back();
  PixelSearch search(pixel);
  for (const KeptBlock& block : blocks) {
    const Patterns& rows = block.memory->rows.patterns;
    const auto at = [&](std::size_t array, std::size_t row) {
      return array < rows.arrays.size() ? rows.arrays[array].data.as<const double>()[row] : 0;
    };
    const auto frames = rows.arrays.front().data.as<const std::uint64_t>();
    for (std::size_t row = 0; row < block.count; ++row) search.offer(rows.id, frames[row], {at(1, row), at(2, row)});
  }
  return search.found();
}

std::set<std::string> LiveStore::names_with_results() const {
  const auto lock = lock_up_to_date();
  std::set<std::string> names;
  for (const StoredProduct& product : products_) {
    if (product.keeper && is_turned_on(product)) names.insert(product.name);
  }
  return names;
}

Progress LiveStore::progress() const {
  const auto lock = lock_up_to_date();
  Progress progress = progress_;
  // A slow detector keeps its rate between frames; one that has stopped does not.
  const std::chrono::duration<double> quiet = Clock::now() - last_frame_;
  if (quiet > std::chrono::seconds(1) && (overview_.end || quiet.count() * progress.rate > 3)) progress.rate = 0;
  return progress;
}

}  // namespace ringstream::live
