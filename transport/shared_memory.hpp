#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/descriptor.hpp"

/// What a relay and a service on one machine agree on, so that large parts need not go through their TCP connection.
///
/// 1. The relay's handshake has an offer: the name of a Unix socket, and a token for that TCP connection.
/// 2. The service connects there, and is sent the memory as a file without a name. It can only read it.
/// 3. Once it has mapped that, it answers with the token.
/// 4. From then on a `Loan` may precede a message. The parts that it lists are sent empty.
/// 5. The service returns each loan's number through the Unix socket, and all of them by closing that.
namespace ringstream::shared_memory {

struct Offer {
  std::uint64_t socket = 0;
  std::uint64_t token = 0;

  /// Of an abstract socket, which leaves no file behind.
  [[nodiscard]] std::string endpoint() const;
  [[nodiscard]] std::string text() const;
};

/// Nothing if it is not the `text` of one.
std::optional<Offer> read_offer(std::string_view text);

struct Loan {
  static constexpr std::size_t most_parts = 64;

  struct Part {
    std::uint64_t index = 0;
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
  };

  std::uint64_t number = 0;
  std::vector<Part> parts;

  [[nodiscard]] std::string text() const;
};

/// Throws `InputError` unless it is the `text` of one that fits the message and the memory.
Loan read_loan(std::string_view text, std::size_t message_parts, std::size_t memory_bytes);

/// Memory that only its maker can change, and nobody can cut short.
struct Block {
  Descriptor file;
  Buffer memory;
};

// These two throw `IoError`.
Block make_block(std::size_t bytes);
/// The result must not be written to.
Buffer map_block(const Descriptor& file);

/// Whether the process at the other end of a Unix socket has our user or our group.
bool is_kin(const Descriptor& socket);
[[nodiscard]] bool send_file(const Descriptor& socket, const Descriptor& file);
/// Nothing if it has yet to come. Throws `IoError` if it never will.
std::optional<Descriptor> receive_file(const Descriptor& socket);

}  // namespace ringstream::shared_memory
