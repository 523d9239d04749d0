#include "settings/merge_patch.hpp"

#include <nlohmann/json.hpp>

#include "core/errors.hpp"
#include "protocol/json_text.hpp"

namespace ringstream::control {
namespace {

/// Adds a null to `patch` for whatever `base` has and `result` lacks.
void mark_removals(const Json& base, const Json& result, Json& patch) {
  for (const auto& [key, value] : base.items()) {
    if (!result.contains(key)) {
      patch[key] = nullptr;
    } else if (value.is_object() && result[key].is_object()) {
      Json inner = patch.value(key, Json::object());
      mark_removals(value, result[key], inner);
      if (inner.empty()) {
        patch.erase(key);
      } else {
        patch[key] = std::move(inner);
      }
    }
  }
}

}  // namespace

Json parse_object(std::string_view text, std::string_view what) {
  constexpr std::size_t deepest = 16;
  if (json_is_deeper_than(deepest, text)) throw InputError("{} is nested deeper than {}", what, deepest);
  Json document;
  try {
    document = Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    throw InputError("{} is not valid JSON:{}", what, cause.substr(cause.find(']') + 1, 200));
  }
  if (!document.is_object()) throw InputError("{} is a JSON {}; expected an object", what, document.type_name());
  return document;
}

std::string json_text(const Json& document, int indent) {
  return document.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json patched(Json document, const Json& patch) {
  document.merge_patch(patch);
  return document;
}

Json compose_patches(const Json& base, const Json& first, const Json& second) {
  Json both = patched(patched(Json::object(), first), second);
  mark_removals(base, patched(patched(base, first), second), both);
  if (both.contains("reductions") && both["reductions"] == Json::object()) both.erase("reductions");
  return both;
}

std::vector<std::string> leaf_paths(const Json& document) {
  std::vector<std::string> paths;
  for (const auto& [key, value] : document.items()) {
    if (!value.is_object() || value.empty()) {
      paths.push_back(key);
      continue;
    }
    for (const std::string& inner : leaf_paths(value)) paths.push_back(fmt::format("{}.{}", key, inner));
  }
  return paths;
}

const Json* find_path(const Json& document, std::string_view path) {
  if (!document.is_object()) return nullptr;
  if (const auto whole = document.find(path); whole != document.end()) return &*whole;
  // A name may hold a dot itself.
  for (std::size_t dot = path.find('.'); dot != std::string_view::npos; dot = path.find('.', dot + 1)) {
    const auto table = document.find(path.substr(0, dot));
    if (table == document.end()) continue;
    if (const Json* found = find_path(*table, path.substr(dot + 1))) return found;
  }
  return nullptr;
}

bool erase_path(Json& document, std::string_view path) {
  if (!document.is_object()) return false;
  if (document.erase(std::string(path)) > 0) return true;
  for (std::size_t dot = path.find('.'); dot != std::string_view::npos; dot = path.find('.', dot + 1)) {
    const auto table = document.find(path.substr(0, dot));
    if (table == document.end() || !erase_path(*table, path.substr(dot + 1))) continue;
    if (table->empty()) document.erase(table);
    return true;
  }
  return false;
}

}  // namespace ringstream::control
