#pragma once

#include <optional>
#include <string>
#include <vector>

#include "protocol/published.hpp"

namespace ringstream {

/// A row's beamline value that is the sample's temperature.
struct Temperature {
  /// Nothing if no value has such a name or such a unit, or if the row lacks it.
  static std::optional<Temperature> of_row(const Patterns& patterns, std::size_t row);

  /// "350.2K", "25.0C", or without a unit "T350.2".
  [[nodiscard]] std::string text() const;

  double value = 0;
  /// "K", "C", or empty if it is neither.
  std::string_view symbol;
  /// Nothing if the unit is unknown.
  std::optional<double> kelvin;
};

/// Cut short, and with `_` for what is not a letter, a digit or one of `._+-`.
std::string as_export_field(std::string_view given, std::size_t most_bytes = 60);

/// What a file of one row may be named after.
struct ExportedRow {
  const Patterns& patterns;
  std::size_t row = 0;
  std::string stem;
  std::string reduction;
  std::string sample;
  /// The input's place among the file's, from 1, and where its frames were.
  std::size_t input_number = 1;
  std::string source;
  /// Empty unless the frame came from a file of its own.
  std::string file;
  bool several_inputs = false;
  std::uint64_t series = 0;
  std::optional<std::size_t> slice;
  std::optional<double> azimuth;
  std::optional<Temperature> temperature;
};

/// A template such as "{sample}_{frame}_{temperature}". A field that is not known goes, and the `_` before it too.
class ExportName {
 public:
  /// Takes "auto" and "plain" too. Throws `InputError`.
  explicit ExportName(const std::string& text);

  /// Whether its names are STEM_..., by which an earlier run's files are found.
  [[nodiscard]] bool is_standard() const { return is_standard_; }
  /// Without an ending. Whatever the fields hold, it is one plain name.
  [[nodiscard]] std::string of(const ExportedRow& row) const;

 private:
  struct Piece {
    std::string literal;
    /// Follows the literal; empty in the last piece.
    std::string field;
  };

  std::vector<Piece> pieces_;
  bool is_standard_ = false;
  bool adds_what_is_known_ = false;
};

}  // namespace ringstream
