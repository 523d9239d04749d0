#include "server/view/file_results.hpp"

#include <algorithm>
#include <filesystem>

#include "core/thread_name.hpp"
#include "products/rows.hpp"
#include "reduce/motion/motion.hpp"
#include "server/view/file_maps.hpp"
#include "storage/results/saved_maps.hpp"
#include "storage/results/written_rows.hpp"

namespace ringstream::view {
namespace {

/// For the waterfalls of all outputs together.
constexpr std::size_t saved_waterfall_budget = std::size_t{64} << 20U;
constexpr std::chrono::milliseconds file_results_interval{100};
/// After this, no flush is under way that was at the last look.
constexpr std::chrono::milliseconds longest_flush{600};

/// Fills in the detectors and entries, and returns the chosen one's place in the file.
std::size_t choose_saved_entry(FollowedFile& file, const std::vector<ResultFile::EntryName>& all, const Choice& choice,
                               FileStatus& status) {
  std::map<std::string, std::vector<std::size_t>> places;
  for (std::size_t index = 0; index < all.size(); ++index) places[all[index].detector].push_back(index);
  // Several detectors have a main entry also if nothing is merged.
  const auto is_empty = [](const ResultEntry& entry) { return entry.outputs.empty(); };
  if (places.size() > 1 && places.contains("") && file.read(places[""].front(), is_empty)) places.erase("");
  status.detectors.clear();
  for (const auto& one : places) status.detectors.push_back(one.first);
  const auto& [detector, own] = places.contains(choice.detector) ? *places.find(choice.detector) : *places.begin();
  status.entries = own.size();
  status.shown = {.detector = detector, .entry = choice.entry == 0 ? own.size() : std::min(choice.entry, own.size())};
  return own[status.shown.entry - 1];
}

/// Every output carries the same beamline values, so only this one's are shown. Those of single frames come first.
const SavedOutput* output_with_values(const ResultEntry& entry) {
  const auto found = std::ranges::find_if(entry.outputs, [](const auto& one) { return one.description.row_per_frame; });
  return found == entry.outputs.end() ? entry.outputs.data() : &*found;
}

}  // namespace

FileResults::FileResults(FollowedFile& file, Choice choice) : file_(file), choice_(std::move(choice)) {
  // So that no page is ever told that the file is empty.
  step();
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

void FileResults::run(const std::stop_token& stop) {
  name_this_thread("file-view");
  while (!stop.stop_requested()) {
    if (step() || read_on()) continue;
    std::unique_lock lock(mutex_);
    never_.wait_for(lock, stop, file_results_interval, [] { return false; });
  }
}

bool FileResults::step() {
  try {
    const FollowedFile::State state = file_.refresh();
    if (std::exchange(revision_, state.revision) == state.revision) return false;
    look(state);
    failure_.clear();
  } catch (const std::exception& error) {
    failure_ = error.what();
  }
  looked_ = Clock::now();
  draft_.version = ++changes_;
  publish();
  return true;
}

void FileResults::look(const FollowedFile::State& state) {
  FileStatus& status = draft_.status;
  const std::size_t index = choose_saved_entry(file_, *state.entries, choice_, status);
  if (index != draft_.subject.entry || state.replacements != draft_.subject.replacements) {
    // If this entry cannot be read, another's results must not pass for its own.
    draft_ = {.subject = {.replacements = state.replacements, .entry = index},
              .status = {.detectors = status.detectors, .shown = status.shown, .entries = status.entries}};
    readings_.clear();
  }
  file_.read(index, [&](const ResultEntry& entry) {
    status.is_closed = !entry.end_time.empty();
    status.series.clear();
    for (const SavedSeries& line : entry.series) status.series.push_back(line.start.id.series);
    if (entry.series.empty()) return;
    status.shown.series = std::min(choice_.series, entry.series.size());
    const auto last = static_cast<std::uint32_t>((choice_.series == 0 ? entry.series.size() : status.shown.series) - 1);
    const LineRange lines{choice_.series == 0 ? 0 : last, last};
    const Subject subject{state.replacements, index, lines.first, lines.first != lines.last};
    if (std::exchange(draft_.subject, subject) != subject || !draft_.overview.start) {
      draft_.products.clear();
      readings_.clear();
      tally_ = FrameTally(entry.series[lines.first].first_row);
    }
    look_at_series(entry, lines);
    look_at_outputs(entry, lines);
  });
}

void FileResults::look_at_series(const ResultEntry& entry, LineRange lines) {
  const SavedSeries& last = entry.series[lines.last];
  const bool by_row = draft_.subject.by_row;
  const bool scans_energy = std::ranges::any_of(entry.outputs, [](const SavedOutput& output) {
    return find_array(output.description.layout, pose_wavelength_array) != nullptr;
  });
  live::Overview& overview = draft_.overview;
  overview.start = last.start;
  // The file counts them from the first frame of the entry.
  if (overview.start->expected) *overview.start->expected += last.notes.first_frame;
  if (by_row) overview.start->expected.reset();
  overview.end = last.end;
  overview.config = last.config;
  overview.doubts = last.doubts;
  overview.doubted_series = last.start.id.series;
  overview.wavelength = scans_energy ? std::nullopt : entry.wavelength;

  tally_.count(entry, lines);
  // It may wrap around, as the sum with a row then does again.
  const std::uint64_t number_of_row_0 = by_row ? 0 : last.notes.first_frame - last.first_row;
  FileStatus& status = draft_.status;
  draft_.progress.reduced = status.reduced = tally_.of(nexus::FrameStatus::reduced);
  draft_.progress.reached =
      number_of_row_0 + last.first_row + last.rows - (by_row ? 0 : tally_.of(nexus::FrameStatus::never_came));
  status.losses = tally_.losses();
  status.troubles = troubles_of_series(entry, lines);
  if (!status.losses.empty()) {
    status.troubles.insert(status.troubles.begin(), fmt::format("These {} are lost: {}", by_row ? "rows" : "frames",
                                                                tally_.lost_numbers(number_of_row_0)));
  }
}

void FileResults::look_at_outputs(const ResultEntry& entry, LineRange lines) {
  for (const SavedOutput& output : entry.outputs) {
    const OutputDescription& description = output.description;
    auto product = std::ranges::find(draft_.products, description.name, &Product::name);
    if (product == draft_.products.end()) {
      product = draft_.products.insert(product, {.name = description.name, .settings_json = description.settings_json});
    }
    product->layout = description.layout;
    if (saved_map_count(output) > 0) {
      std::optional<ShownMap> map = last_map(entry, output, lines);
      if (!map || map->lines == product->map_lines) continue;
      product->map_lines = map->lines;
      product->newest = with_wavelength(entry, std::move(map->patterns));
      product->newest_version = ++changes_;
      continue;
    }
    // A map that is not finished has no arrays yet.
    if (find_array(description.layout, "frame") == nullptr) continue;
    const SavedHistory::Source source{.entry = draft_.subject.entry,
                                      .output = description.name,
                                      .first_row = rows_of_lines(entry, output, lines).first,
                                      .by_row = draft_.subject.by_row,
                                      .with_beamline_values = &output == output_with_values(entry),
                                      .bytes = saved_waterfall_budget / entry.outputs.size()};
    Reading& reading = readings_.try_emplace(description.name, Reading{SavedHistory(source)}).first->second;
    try {
      reading.failure.clear();
      look_at_rows(entry, output, lines, *product, reading);
    } catch (const Error& error) {
      reading.failure = error.what();
    }
  }
}

void FileResults::look_at_rows(const ResultEntry& entry, const SavedOutput& output, LineRange lines, Product& product,
                               Reading& reading) {
  RowRange rows = rows_of_lines(entry, output, lines);
  const bool by_frame = output.description.row_per_frame;
  const SavedSeries& last = entry.series[lines.last];
  if (by_frame && !last.end && lines.last + 1 == entry.series.size() && entry.end_time.empty()) {
    // Some arrays of the newest rows may not have reached the file yet. They have by the next look.
    const std::uint64_t certain = std::min(rows.end, std::max(last.first_row, reading.written));
    reading.history.extend(certain);
    rows.end = std::min(rows.end, written_rows(output, certain));
  } else {
    reading.history.extend(rows.end);
  }
  if (std::exchange(reading.written, rows.end) == rows.end && product.newest) return;

  if (by_frame) rows.end = std::min(rows.end, tally_.last_reduced_row().value_or(0) + 1);
  if (by_frame && rows.size() > 0 && results_among(entry, output, {rows.end - 1, rows.end}, false).empty()) {
    rows.end = std::min(rows.end, written_rows(output, rows.first));
  }
  if (rows.size() == 0) return;
  for (Patterns& row : results_among(entry, output, {rows.end - 1, rows.end}, false)) {
    product.newest = with_wavelength(entry, std::move(row));
    product.newest_version = ++changes_;
  }
}

bool FileResults::read_on() {
  // Every output gets a picture before any is refined, and then the shortest is finished first.
  const auto urgency = [](const Reading& one) { return std::pair(one.history.is_sample(), one.history.unread_rows()); };
  Reading* next = nullptr;
  Product* product = nullptr;
  for (auto& [name, reading] : readings_) {
    if (Clock::now() - looked_ > longest_flush) reading.history.extend(reading.written);
    if (reading.history.unread_rows() == 0 || !reading.failure.empty()) continue;
    if (next != nullptr && urgency(*next) <= urgency(reading)) continue;
    next = &reading;
    product = &*std::ranges::find(draft_.products, name, &Product::name);
  }
  if (next == nullptr) return false;
  bool has_changed = true;
  try {
    has_changed = next->history.advance(file_);
  } catch (const std::exception& error) {
    next->failure = error.what();
  }
  if (has_changed) {
    product->history = next->history.picture();
    draft_.version = product->history_version = ++changes_;
  }
  if (has_changed || Clock::now() - published_ > file_results_interval) publish();
  return true;
}

void FileResults::publish() {
  auto shown = std::make_shared<Shown>(draft_);
  shown->overview.file = std::filesystem::path(file_.state().path).filename().string();
  for (const Product& product : shown->products) {
    // The last row is there before the history is.
    const live::History none;
    const live::History* const history = product.history ? &*product.history : product.newest ? &none : nullptr;
    shown->overview.reductions.push_back(live::Overview::Reduction::of(
        product.name, product.settings_json, product.newest ? product.newest->patterns : product.layout, history));
  }
  std::vector<std::string>& troubles = shown->status.troubles;
  if (!failure_.empty()) troubles.insert(troubles.begin(), failure_);
  double rows = 0;
  double unread = 0;
  bool has_sample = false;
  for (const auto& [name, reading] : readings_) {
    if (!reading.failure.empty()) {
      const char* const part = reading.history.is_sample() ? "a sample" : "a part";
      troubles.insert(troubles.begin(), fmt::format("Only {} of {} is shown: {}", part, name, reading.failure));
    } else if (reading.history.is_sample()) {
      has_sample = true;
      rows += static_cast<double>(reading.history.rows());
      unread += static_cast<double>(reading.history.unread_rows());
    }
  }
  if (has_sample) shown->status.read = 1 - unread / rows;
  published_ = Clock::now();
  const std::scoped_lock lock(mutex_);
  shown_ = std::move(shown);
}

std::shared_ptr<const FileResults::Shown> FileResults::shown() const {
  const std::scoped_lock lock(mutex_);
  return shown_;
}

const FileResults::Product* FileResults::Shown::find(const std::string& name) const {
  const auto found = std::ranges::find(products, name, &Product::name);
  return found == products.end() ? nullptr : &*found;
}

std::optional<live::Overview> FileResults::overview(std::uint64_t& version) const {
  const auto now = shown();
  if (std::exchange(version, now->version) == now->version) return std::nullopt;
  return now->overview;
}

std::optional<live::NewestRow> FileResults::newest(const std::string& name, std::uint64_t& version) const {
  const auto now = shown();
  const Product* const product = now->find(name);
  const std::uint64_t had = std::exchange(version, product != nullptr && product->newest ? product->newest_version : 0);
  return version == 0 || version == had ? std::nullopt : product->newest;
}

std::optional<live::History> FileResults::history(const std::string& name, std::uint64_t& version) const {
  const auto now = shown();
  const Product* const product = now->find(name);
  const std::uint64_t had =
      std::exchange(version, product != nullptr && product->history ? product->history_version : 0);
  return version == 0 || version == had ? std::nullopt : product->history;
}

live::Progress FileResults::progress() const { return shown()->progress; }

FileStatus FileResults::status() const { return shown()->status; }

void FileResults::read_rows(const std::string& name, const live::FrameStretch& frames, const TakeRows& take) const {
  read_saved_frames(file_, shown()->subject.entry, name, frames, take);
}

std::optional<live::PixelFrame> FileResults::frame_at(const live::MapPixel& pixel) const {
  const auto now = shown();
  const Product* const map = now->find(pixel.map);
  if (map == nullptr || !map->map_lines || map->newest->patterns.id.run != pixel.run) return std::nullopt;
  return frame_in_saved_map(file_, now->subject.entry, pixel, *map->map_lines, now->subject.by_row);
}

}  // namespace ringstream::view
