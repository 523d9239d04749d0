#pragma once

#include <cstdint>
#include <string>

#include "core/buffer.hpp"

namespace ringstream::parse {

/// The head of a CBOR item, with the content of a string of definite length.
struct CborToken {
  enum class Kind : std::uint8_t { natural, negative, real, boolean, null, bytes, text, array, map, tag, stop };

  Kind kind = Kind::null;
  /// The number, n of a negative -1-n, the truth, the tag, or the count of elements or pairs.
  std::uint64_t value = 0;
  double real = 0;
  Bytes content;
  /// A string or collection that runs up to a `stop`.
  bool indefinite = false;
};

/// Pulls CBOR items one after another without copying them. Every reader throws `Fault`.
class CborReader {
 public:
  using Kind = CborToken::Kind;

  explicit CborReader(Bytes bytes) : rest_(bytes) {}

  CborToken next();
  [[nodiscard]] CborToken peek() const { return CborReader(*this).next(); }
  /// The next token, which must be of this kind.
  CborToken expect(Kind kind);
  /// Passes over one whole item, however deep, and returns its encoding.
  Bytes skip();

  /// Whether `collection` has another element or pair. Counts it off, or takes the closing `stop`.
  bool more(CborToken& collection);
  /// Takes the end of a collection whose elements have all been read.
  void close(CborToken& collection);

  /// The content of a string. One that comes in pieces is put together in `joined`.
  Bytes content(const CborToken& string, Buffer& joined);
  /// A text no longer than `max_name_bytes`, as valid UTF-8.
  std::string name();
  std::uint64_t natural() { return expect(Kind::natural).value; }

 private:
  Bytes rest_;
};

}  // namespace ringstream::parse
