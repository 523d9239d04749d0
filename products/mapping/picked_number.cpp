#include "products/mapping/picked_number.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "core/errors.hpp"

namespace ringstream::mapping {
namespace {

/// By its label, or else by its number from 1.
std::optional<std::size_t> place_along(const Rows& rows, const std::string& dimension, std::size_t length,
                                       const std::string& word) {
  if (const auto labels = rows.labels.find(dimension); labels != rows.labels.end()) {
    const auto is_it = [&](const std::string& label) { return label == word || label == dimension + " " + word; };
    const auto place = static_cast<std::size_t>(std::ranges::find_if(labels->second, is_it) - labels->second.begin());
    return place < std::min(length, labels->second.size()) ? std::optional(place) : std::nullopt;
  }
  std::size_t number = 0;
  const char* const end = word.data() + word.size();
  if (std::from_chars(word.data(), end, number).ptr != end || number < 1 || number > length) return std::nullopt;
  return number - 1;
}

std::string choices_along(const Rows& rows, const std::string& dimension, std::size_t length) {
  const auto labels = rows.labels.find(dimension);
  if (labels == rows.labels.end() || dimension == "peak") return fmt::format("a number from 1 to {}", length);
  const auto first = std::span(labels->second).first(std::min<std::size_t>(labels->second.size(), 12));
  return fmt::format("one of {}{}", fmt::join(first, ", "), first.size() < labels->second.size() ? ", ..." : "");
}

}  // namespace

PickedNumber::PickedNumber(const Rows& rows, std::span<const std::string> path) {
  if (rows.results.empty()) return;
  const std::string whole = fmt::to_string(fmt::join(path, "."));
  std::span<const std::string> parts = path.subspan(1);
  array_ = rows.main_result();
  if (!parts.empty()) {
    const Array* const named = rows.find(parts.front());
    if (named != nullptr && named->per_frame()) {
      array_ = named;
      parts = parts.subspan(1);
    } else if (parts.front().starts_with("value_")) {
      array_ = nullptr;
      return;
    } else if (!place_along(rows, array_->dims.back(), array_->shape.back(), parts.front())) {
      std::vector<std::string_view> names;
      names.reserve(rows.results.size());
      for (const Array& result : rows.results) {
        if (result.per_frame()) names.push_back(result.name);
      }
      throw InputError("its input '{}' has no array '{}'; expected one of {}", path.front(), parts.front(),
                       fmt::join(names, ", "));
    }
  }
  if (!array_->per_frame()) throw InputError("its input '{}' has no rows; expected a number for each frame", whole);
  for (std::size_t index = 1; index < array_->shape.size(); ++index) {
    const std::size_t length = array_->shape[index];
    const std::string& dimension = array_->dims.at(index);
    row_length_ *= length;
    place_ *= length;
    if (length == 1 && parts.size() < array_->shape.size() - index) continue;
    const auto place = parts.empty() ? std::nullopt : place_along(rows, dimension, length, parts.front());
    if (!place) {
      throw InputError("its input '{}' must be one number for each frame; choose the {} as \"{}.{}.PART\", with {}",
                       whole, dimension, path.front(), array_->name, choices_along(rows, dimension, length));
    }
    place_ += *place;
    parts = parts.subspan(1);
  }
  if (!parts.empty()) throw InputError("its input '{}' is one number without '.{}'; remove that", whole, parts.front());
  // Integers hold a marker in place of NaN.
  if (array_->name != uncorrected_array) uncorrected_ = rows.values<std::uint8_t>(uncorrected_array);
}

double PickedNumber::at(std::size_t row) const {
  if (array_ == nullptr) return blank_value<double>();
  return visit_type(array_->type, [&]<typename T>(T) {
    if (std::is_integral_v<T> && !uncorrected_.empty() && uncorrected_[row] != 0) return blank_value<double>();
    const T value = array_->data.as<const T>()[row * row_length_ + place_];
    // The largest value of a narrow type may well be meant.
    return sizeof(T) >= 4 && value == blank_value<T>() ? blank_value<double>() : static_cast<double>(value);
  });
}

}  // namespace ringstream::mapping
