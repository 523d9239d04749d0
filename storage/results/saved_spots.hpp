#pragma once

#include "storage/results/saved_columns.hpp"

namespace ringstream {

/// An output's arrays by spot, and their offsets: the inverse of nexus/spot_lists.cpp.
class SavedSpots {
 public:
  /// Takes the column, and gives its layout its dimension, if it is one of those. It must outlive this.
  bool take(SavedColumn& column);

  [[nodiscard]] bool empty() const { return offsets_ == nullptr && columns_.empty(); }
  [[nodiscard]] std::uint64_t size() const { return columns_.empty() ? 0 : spots_; }
  /// The rows whose spots are all there. `where` names the output.
  [[nodiscard]] std::uint64_t whole_rows(const std::string& where) const;
  /// Replaces these arrays in `patterns`.
  void read(std::uint64_t first, std::size_t count, Patterns& patterns) const;

 private:
  const SavedColumn* offsets_ = nullptr;
  std::vector<const SavedColumn*> columns_;
  /// Those that all columns have.
  std::int64_t spots_ = INT64_MAX;
};

}  // namespace ringstream
