#include "products/rows.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <set>

namespace ringstream {
namespace {

/// The members that may have arrays by frame.
constexpr std::array arrays_with_rows{&Rows::stamps, &Rows::results, &Rows::notes, &Rows::working};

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

bool can_join(const Rows& one, const Rows& other) {
  if (one.pixels.has_value() != other.pixels.has_value()) return false;
  if (one.pixels && one.pixels->batch.format != other.pixels->batch.format) return false;
  return std::ranges::all_of(
      arrays_with_rows, [&](auto arrays) { return std::ranges::equal(one.*arrays, other.*arrays, can_join_arrays); });
}

Rows joined_rows(std::span<const std::shared_ptr<const Rows>> parts) {
  Rows all = *parts.front();
  std::size_t rows = 0;
  for (const auto& part : parts) rows += part->size();
  for (const auto arrays : arrays_with_rows) {
    for (std::size_t index = 0; index < (all.*arrays).size(); ++index) {
      Array& array = (all.*arrays)[index];
      if (!array.per_frame()) continue;
      array.data = Buffer::allocate(array.data.size() / array.shape.front() * rows);
      array.shape.front() = rows;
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

EngineRows::EngineRows(std::span<const FrameInfo> frames, std::span<const BatchResult> results,
                       std::optional<bool> uncorrected)
    : results_(results) {
  kept_.reserve(frames.size());
  std::set<std::string_view> value_names;
  for (std::size_t index = 0; index < frames.size(); ++index) {
    const auto decoded = [&](const BatchResult& result) { return result.faults[index] == ChunkFault::none; };
    if (!std::ranges::all_of(results, decoded)) continue;
    kept_.push_back(index);
    for (const auto& value : frames[index].values) value_names.insert(value.first);
  }

  const auto stamp = [&](const char* name, auto FrameInfo::* field, const char* unit) {
    const auto value = [&](std::size_t row) { return frames[kept_[row]].*field; };
    frames_.stamps.push_back(frame_column(name, size(), value, unit));
  };
  stamp("frame", &FrameInfo::number, "");
  stamp("time", &FrameInfo::time, "s");
  stamp("exposure", &FrameInfo::exposure, "s");
  for (const std::string_view view : value_names) {
    const std::string name(view);
    frames_.notes.push_back(frame_column("value_" + name, size(), [&](std::size_t row) {
      const std::map<std::string, double>& values = frames[kept_[row]].values;
      const auto found = values.find(name);
      return found == values.end() ? std::numeric_limits<double>::quiet_NaN() : found->second;
    }));
  }
  if (!uncorrected) return;
  const auto flag = [&](std::size_t /*row*/) { return static_cast<std::uint8_t>(*uncorrected); };
  frames_.notes.push_back(frame_column(std::string(uncorrected_array), size(), flag));
}

Buffer EngineRows::rows_of(ResultPlace place, Buffer IntegrationResult::* field, DataType type) const {
  if (kept_.empty()) return {};
  const BatchResult& result = results_[place.plan];
  const Buffer& all = result.integrations[place.integration].*field;
  const std::size_t row_bytes = place.bins * size_of(type);
  if (kept_.size() == result.faults.size()) return all.slice(0, size() * row_bytes);
  Buffer good = Buffer::allocate(size() * row_bytes);
  for (std::size_t row = 0; row < size(); ++row) {
    std::memcpy(good.data() + row * row_bytes, all.data() + kept_[row] * row_bytes, row_bytes);
  }
  return good;
}

}  // namespace ringstream
