#include "products/rows.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <set>

#include "core/spot_arrays.hpp"

namespace ringstream {
namespace {

/// The members that may have arrays by frame.
constexpr std::array arrays_with_rows{&Rows::stamps, &Rows::results, &Rows::notes, &Rows::working, &Rows::returned};

std::size_t array_row_bytes(const Array& array) {
  return std::accumulate(array.shape.begin() + 1, array.shape.end(), size_of(array.type), std::multiplies{});
}

void slice_arrays(std::vector<Array>& arrays, std::size_t first, std::size_t count) {
  const std::span<const std::int64_t> offsets = spot_offsets(arrays);
  for (Array& array : arrays) {
    if (is_per_spot(array)) array = spots_of_rows(array, offsets, first, count);
    if (!array.per_frame()) continue;
    array.data = array.data.slice(first * array_row_bytes(array), count * array_row_bytes(array));
    array.shape.front() = count;
  }
  if (offsets.empty()) return;
  std::vector<std::int64_t> own(count + 1);
  for (std::size_t row = 0; row <= count; ++row) own[row] = offsets[first + row] - offsets[first];
  *std::ranges::find_if(arrays, is_spot_offsets) = offsets_array(own);
}

Array joined_offsets(std::span<const std::shared_ptr<const Rows>> parts) {
  std::vector<std::int64_t> all{0};
  for (const auto& part : parts) {
    const std::int64_t before = all.back();
    for (const std::int64_t offset : spot_offsets(part->results).subspan(1)) all.push_back(before + offset);
  }
  return offsets_array(all);
}

bool can_join_arrays(const Array& one, const Array& other) {
  return one.name == other.name && one.type == other.type && one.dims == other.dims &&
         one.data.memory() == Memory::host && other.data.memory() == Memory::host &&
         (!one.per_frame() ||
          std::equal(one.shape.begin() + 1, one.shape.end(), other.shape.begin() + 1, other.shape.end()));
}

}  // namespace

std::size_t Rows::held_bytes() const {
  std::size_t bytes = sizeof(Rows);
  for (const auto arrays : arrays_with_rows) {
    for (const Array& array : this->*arrays) bytes += 2 * sizeof(Array) + array.data.size();
  }
  if (!pixels) return bytes;
  for (const Bytes chunk : pixels->batch.chunks) bytes += chunk.size();
  return bytes;
}

const Array* Rows::find(std::string_view name) const {
  for (const auto* arrays : {&stamps, &axes, &results, &notes, &working}) {
    const auto found = std::ranges::find(*arrays, name, &Array::name);
    if (found != arrays->end()) return &*found;
  }
  return nullptr;
}

const Array* Rows::main_result() const {
  const auto found = std::ranges::find(results, "intensity", &Array::name);
  if (found != results.end() && !is_per_spot(*found)) return &*found;
  return results.empty() ? nullptr : &results.front();
}

std::vector<Array> Rows::beamline_values() const {
  std::vector<Array> found;
  const auto is_value = [](const Array& array) { return array.name.starts_with("value_"); };
  for (const auto* arrays : {&notes, &working}) std::ranges::copy_if(*arrays, std::back_inserter(found), is_value);
  return found;
}

Patterns Rows::patterns(std::string name) const {
  Patterns all{.name = std::move(name)};
  all.unit = unit;
  all.labels = labels;
  all.arrays.reserve(stamps.size() + axes.size() + results.size() + notes.size());
  for (const auto* arrays : {&stamps, &axes, &results, &notes}) {
    all.arrays.insert(all.arrays.end(), arrays->begin(), arrays->end());
  }
  return all;
}

std::size_t row_count(const Patterns& patterns) {
  const auto found = std::ranges::find_if(patterns.arrays, &Array::per_frame);
  return found == patterns.arrays.end() ? 0 : found->shape.front();
}

std::size_t row_bytes(const Patterns& patterns) {
  std::size_t bytes = 0;
  for (const Array& array : patterns.arrays) {
    if (array.per_frame()) bytes += array_row_bytes(array);
    if (is_per_spot(array)) bytes += array.data.size() / std::max<std::size_t>(row_count(patterns), 1);
  }
  return bytes;
}

Patterns slice_rows(Patterns patterns, std::size_t first, std::size_t count) {
  slice_arrays(patterns.arrays, first, count);
  return patterns;
}

bool can_join(const Rows& one, const Rows& other) {
  if (one.pixels.has_value() != other.pixels.has_value()) return false;
  if (one.pixels && one.pixels->batch.format != other.pixels->batch.format) return false;
  return std::ranges::all_of(
      arrays_with_rows, [&](auto arrays) { return std::ranges::equal(one.*arrays, other.*arrays, can_join_arrays); });
}

Rows joined_rows(std::span<const std::shared_ptr<const Rows>> parts) {
  Rows all = *parts.front();
  for (const auto arrays : arrays_with_rows) {
    for (std::size_t index = 0; index < (all.*arrays).size(); ++index) {
      Array& array = (all.*arrays)[index];
      if (is_spot_offsets(array)) array = joined_offsets(parts);
      if (!array.per_frame() && !is_per_spot(array)) continue;
      array.shape.front() = 0;
      for (const auto& part : parts) array.shape.front() += ((*part).*arrays)[index].shape.front();
      array.data = Buffer::allocate(array.shape.front() * array_row_bytes(array));
      std::byte* next = array.data.data();
      for (const auto& part : parts) next = std::ranges::copy(((*part).*arrays)[index].data.bytes(), next).out;
    }
  }
  if (!all.pixels) return all;
  for (const auto& part : parts.subspan(1)) {
    const CompressedFrames& more = part->pixels.value();
    std::ranges::copy(more.batch.chunks, std::back_inserter(all.pixels->batch.chunks));
    std::ranges::copy(more.storage, std::back_inserter(all.pixels->storage));
  }
  return all;
}

EngineRows::EngineRows(std::span<const FrameInfo> frames, const BatchOutcome& outcome, std::size_t first)
    : outcome_(outcome) {
  kept_.reserve(frames.size());
  std::set<std::string_view> value_names;
  for (std::size_t index = 0; index < frames.size(); ++index) {
    const auto decoded = [&](const BatchResult& result) { return result.faults[first + index] == ChunkFault::none; };
    if (!std::ranges::all_of(outcome.results, decoded)) continue;
    kept_.push_back(first + index);
    for (const auto& value : frames[index].values) value_names.insert(value.first);
  }

  const auto stamp = [&](const char* name, auto FrameInfo::* field, const char* unit) {
    const auto value = [&](std::size_t row) { return frames[kept_[row] - first].*field; };
    frames_.stamps.push_back(frame_column(name, size(), value, unit));
  };
  stamp("frame", &FrameInfo::number, "");
  stamp("time", &FrameInfo::time, "s");
  stamp("exposure", &FrameInfo::exposure, "s");
  stamp("timestamp", &FrameInfo::timestamp, "s");
  for (const std::string_view view : value_names) {
    const std::string name(view);
    frames_.notes.push_back(frame_column("value_" + name, size(), [&](std::size_t row) {
      const std::map<std::string, double>& values = frames[kept_[row] - first].values;
      const auto found = values.find(name);
      return found == values.end() ? std::numeric_limits<double>::quiet_NaN() : found->second;
    }));
    frames_.notes.back().unit = frames[kept_.back() - first].unit_of(name);
  }
  if (!outcome.uncorrected) return;
  const auto flag = [&](std::size_t /*row*/) { return static_cast<std::uint8_t>(*outcome.uncorrected); };
  frames_.notes.push_back(frame_column(std::string(uncorrected_array), size(), flag));
}

Buffer EngineRows::rows_of(ResultPlace place, Buffer IntegrationResult::* field, DataType type) const {
  if (kept_.empty()) return {};
  const Buffer& all = outcome_.results[place.plan].integrations[place.integration].*field;
  const std::size_t bytes = place.bins * size_of(type);
  if (kept_.back() - kept_.front() < size()) return all.slice(kept_.front() * bytes, size() * bytes);
  Buffer good = Buffer::allocate(size() * bytes);
  for (std::size_t row = 0; row < size(); ++row) {
    std::memcpy(good.data() + row * bytes, all.data() + kept_[row] * bytes, bytes);
  }
  return good;
}

Rows EngineRows::before_engine(std::size_t place) const {
  Rows rows{.stamps = frames_.stamps, .working = frames_.beamline_values()};
  if (kept_.empty()) return rows;
  const Rows& all = outcome_.before_engine[place];
  std::size_t first = kept_.front();
  if (!all.faults.empty()) first = std::ranges::count(std::span(all.faults).first(first), ChunkFault::none);
  if (first + size() > all.size()) return rows;
  rows.unit = all.unit;
  slice_arrays(rows.results = all.results, first, size());
  slice_arrays(rows.returned = all.returned, first, size());
  if (!all.pixels) return rows;
  const auto chunks = std::span(all.pixels->batch.chunks).subspan(first, size());
  rows.pixels.emplace(*all.pixels).batch.chunks.assign(chunks.begin(), chunks.end());
  return rows;
}

}  // namespace ringstream
