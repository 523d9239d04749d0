#include "settings/toml_file.hpp"

#include <toml++/toml.h>
#include <nlohmann/json.hpp>

#include <sstream>

#include "core/errors.hpp"
#include "core/text_file.hpp"

namespace ringstream {
namespace {

nlohmann::json toml_to_json(const toml::node& node) {
  return node.visit([](const auto& value) -> nlohmann::json {
    using Node = decltype(value);
    if constexpr (toml::is_table<Node>) {
      auto object = nlohmann::json::object();
      for (const auto& [key, child] : value) object[std::string(key.str())] = toml_to_json(child);
      return object;
    } else if constexpr (toml::is_array<Node>) {
      auto list = nlohmann::json::array();
      for (const auto& child : value) list.push_back(toml_to_json(child));
      return list;
    } else if constexpr (toml::is_date<Node> || toml::is_time<Node> || toml::is_date_time<Node>) {
      std::ostringstream text;
      text << value;
      return text.str();
    } else if constexpr (toml::is_string<Node>) {
      // A name or a path must not change unseen.
      if (value.get().find("\uFFFD") == std::string::npos) return value.get();
      throw toml::parse_error("this text is not UTF-8; save the file as UTF-8", value.source());
    } else {
      return value.get();
    }
  });
}

}  // namespace

nlohmann::json read_toml_file(const std::filesystem::path& file) {
  const std::string text = read_text_file(file.string());
  try {
    return toml_to_json(toml::parse(text));
  } catch (const toml::parse_error& error) {
    throw InputError("{}, line {}: not valid TOML: {}", file.string(), error.source().begin.line, error.description());
  }
}

}  // namespace ringstream
