#include "products/crystal/cif_blocks.hpp"

#include <gemmi/cif.hpp>

#include <sstream>

namespace ringstream::crystal {
namespace {

namespace cif = gemmi::cif;

/// Without gemmi's check for tags that come twice, as they do in files that were edited.
cif::Document document_of(const std::string& text) {
  cif::Document document;
  cif::pegtl::memory_input<> input(text, "line");
  cif::parse_input(document, input);
  return document;
}

/// People and some programs leave the quotes off a value of several words, such as a symbol or a formula.
std::string with_quoted_values(const std::string& text) {
  std::istringstream lines(text);
  std::string mended;
  bool in_text_field = false;
  for (std::string line; std::getline(lines, line); mended += line + '\n') {
    if (!line.empty() && line.front() == ';') in_text_field = !in_text_field;
    const std::string item = gemmi::trim_str(line.substr(0, line.find(" #")));
    const std::size_t gap = item.find_first_of(" \t");
    if (in_text_field || gap == std::string::npos || item.front() != '_') continue;
    const std::string value = gemmi::trim_str(item.substr(gap));
    const bool is_bare = value.find_first_of("'\"_") != 0 && value.find(" _") == std::string::npos;
    if (!is_bare || value.find_first_of(" \t") == std::string::npos) continue;
    line = item.substr(0, gap).append(" '").append(value).append("'");
  }
  return mended;
}

}  // namespace

std::vector<CifBlock> parse_cif_blocks(const std::string& text) {
  cif::Document document;
  try {
    document = document_of(text);
  } catch (const cif::pegtl::parse_error&) {
    document = document_of(with_quoted_values(text));
  }
  const auto plain = [](const std::string& value) { return gemmi::trim_str(cif::as_string(value)); };
  std::vector<CifBlock> blocks;
  for (const cif::Block& from : document.blocks) {
    CifBlock& block = blocks.emplace_back();
    block.name = from.name;
    for (const cif::Item& item : from.items) {
      if (item.type == cif::ItemType::Pair) block.values[gemmi::to_lower(item.pair[0])] = {plain(item.pair[1])};
      if (item.type != cif::ItemType::Loop) continue;
      const std::vector<std::string>& tags = item.loop.tags;
      for (std::size_t column = 0; column < tags.size(); ++column) {
        std::vector<std::string>& values = block.values[gemmi::to_lower(tags[column])];
        values.clear();
        for (std::size_t at = column; at < item.loop.values.size(); at += tags.size()) {
          values.push_back(plain(item.loop.values[at]));
        }
      }
    }
  }
  return blocks;
}

}  // namespace ringstream::crystal
