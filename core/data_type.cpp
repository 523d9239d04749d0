#include "core/data_type.hpp"

#include <array>

namespace ringstream {
namespace {

struct Spelling {
  std::string_view name;
  std::string_view numpy_code;
};

constexpr std::array<Spelling, 10> spellings{{{"uint8", "|u1"},
                                              {"uint16", "<u2"},
                                              {"uint32", "<u4"},
                                              {"uint64", "<u8"},
                                              {"int8", "|i1"},
                                              {"int16", "<i2"},
                                              {"int32", "<i4"},
                                              {"int64", "<i8"},
                                              {"float32", "<f4"},
                                              {"float64", "<f8"}}};

}  // namespace

std::string_view name_of(DataType type) { return spellings.at(static_cast<std::size_t>(type)).name; }

std::string_view numpy_code_of(DataType type) { return spellings.at(static_cast<std::size_t>(type)).numpy_code; }

std::optional<DataType> parse_data_type(std::string_view text) {
  for (std::size_t index = 0; index < spellings.size(); ++index) {
    if (text == spellings[index].name || text == spellings[index].numpy_code) return static_cast<DataType>(index);
  }
  return std::nullopt;
}

}  // namespace ringstream
