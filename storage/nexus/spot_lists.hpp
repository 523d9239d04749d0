#pragma once

#include <map>

#include "protocol/published.hpp"
#include "storage/nexus/column.hpp"

namespace ringstream::nexus {

/// An output's arrays by spot, and the `offsets` of the file's rows among them. A row without results has no spots.
class SpotLists {
 public:
  SpotLists(hdf5::Id group, const Patterns& layout, std::size_t chunk_rows);

  /// `rows` are the file's for those of `patterns`. Returns false, and saves nothing, if one is out of order.
  bool add(const Patterns& patterns, std::span<const std::uint64_t> rows);
  /// The output has so many rows.
  void flush(std::uint64_t rows);

 private:
  void put_empty_rows(std::uint64_t first, std::uint64_t end);

  Column offsets_;
  std::map<std::string, Column> columns_;
  /// Those whose offsets are final, and their spots.
  std::uint64_t rows_ = 0;
  std::int64_t spots_ = 0;
  /// The rows after them, up to here, stand as empty until their results come.
  std::uint64_t padded_rows_ = 0;
};

}  // namespace ringstream::nexus
