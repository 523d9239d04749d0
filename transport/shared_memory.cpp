#include "transport/shared_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "core/errors.hpp"
#include "protocol/text.hpp"

namespace ringstream::shared_memory {
namespace {

/// F_SEAL_FUTURE_WRITE, which older headers lack. It spares the mappings that are there already.
constexpr int seal_against_later_writers = 0x10;

Buffer map_shared_file(const Descriptor& file, std::size_t bytes, int protection) {
  void* const address = mmap(nullptr, bytes, protection, MAP_SHARED, file.get(), 0);
  if (address == MAP_FAILED) throw IoError("it cannot be mapped: {}", system_error_text(errno));
  madvise(address, bytes, MADV_DONTDUMP);
  madvise(address, bytes, MADV_HUGEPAGE);
  return {std::shared_ptr<void>(address, [bytes](void* start) { munmap(start, bytes); }),
          {static_cast<std::byte*>(address), bytes}};
}

/// One byte, and room for a descriptor beside it.
struct FileEnvelope {
  FileEnvelope() = default;
  ~FileEnvelope() = default;
  FileEnvelope(const FileEnvelope&) = delete;
  FileEnvelope& operator=(const FileEnvelope&) = delete;

  char byte = 0;
  iovec piece{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &piece, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

}  // namespace

std::string Offer::endpoint() const { return fmt::format("ipc://@ringstream-relay-{}", socket); }

std::string Offer::text() const { return fmt::format("{} {}", socket, token); }

std::optional<Offer> read_offer(std::string_view text) {
  const std::size_t space = text.find(' ');
  if (space == std::string_view::npos) return std::nullopt;
  const auto socket = text_as_number<std::uint64_t>(text.substr(0, space));
  const auto token = text_as_number<std::uint64_t>(text.substr(space + 1));
  return socket && token ? std::optional(Offer{*socket, *token}) : std::nullopt;
}

// Both ends are on one machine, so numbers go as they lie in memory.
std::string Loan::text() const {
  return std::string(as_text(std::as_bytes(std::span(&number, 1)))).append(as_text(std::as_bytes(std::span(parts))));
}

Loan read_loan(std::string_view text, std::size_t message_parts, std::size_t memory_bytes) {
  Loan loan;
  if (text.size() <= sizeof loan.number || (text.size() - sizeof loan.number) % sizeof(Loan::Part) != 0) {
    throw InputError("it lent memory with a command of {} bytes", text.size());
  }
  std::memcpy(&loan.number, text.data(), sizeof loan.number);
  text.remove_prefix(sizeof loan.number);
  loan.parts.resize(text.size() / sizeof(Loan::Part));
  std::memcpy(loan.parts.data(), text.data(), text.size());
  for (const Loan::Part& part : loan.parts) {
    if (part.index >= message_parts || part.offset > memory_bytes || part.size > memory_bytes - part.offset) {
      throw InputError("it lent a part that lies outside its message or its memory");
    }
  }
  return loan;
}

Block make_block(std::size_t bytes) {
  Block block{.file = Descriptor(memfd_create("ringstream-copy", MFD_CLOEXEC | MFD_ALLOW_SEALING))};
  if (!block.file.valid() || ftruncate(block.file.get(), static_cast<off_t>(bytes)) != 0) {
    throw IoError("it cannot be made: {}", system_error_text(errno));
  }
  block.memory = map_shared_file(block.file, bytes, PROT_READ | PROT_WRITE);
  if (fcntl(block.file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | seal_against_later_writers | F_SEAL_SEAL) !=
      0) {
    throw IoError("it cannot be protected from writing, which needs Linux 5.1: {}", system_error_text(errno));
  }
  return block;
}

Buffer map_block(const Descriptor& file) {
  const int seals = fcntl(file.get(), F_GET_SEALS);
  struct stat status{};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(file.get(), &status) != 0) {
    throw IoError("it could be cut short while it is read");
  }
  return map_shared_file(file, static_cast<std::size_t>(status.st_size), PROT_READ);
}

bool is_kin(const Descriptor& socket) {
  ucred peer{};
  socklen_t length = sizeof peer;
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 &&
         (peer.uid == geteuid() || peer.gid == getegid());
}

bool send_file(const Descriptor& socket, const Descriptor& file) {
  FileEnvelope envelope;
  const cmsghdr head{.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  const int number = file.get();
  std::memcpy(envelope.control.data(), &head, sizeof head);
  std::memcpy(envelope.control.data() + CMSG_LEN(0), &number, sizeof number);
  return sendmsg(socket.get(), &envelope.header, MSG_NOSIGNAL) == 1;
}

std::optional<Descriptor> receive_file(const Descriptor& socket) {
  FileEnvelope envelope;
  const ssize_t count = recvmsg(socket.get(), &envelope.header, MSG_CMSG_CLOEXEC);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return std::nullopt;
  cmsghdr head{};
  std::memcpy(&head, envelope.control.data(), sizeof head);
  if (count <= 0 || head.cmsg_type != SCM_RIGHTS || head.cmsg_len < CMSG_LEN(sizeof(int))) {
    throw IoError("the relay did not hand it over");
  }
  int number = -1;
  std::memcpy(&number, envelope.control.data() + CMSG_LEN(0), sizeof number);
  return Descriptor(number);
}

}  // namespace ringstream::shared_memory
