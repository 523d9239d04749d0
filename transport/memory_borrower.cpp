#include "transport/memory_borrower.hpp"

#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>

#include "core/errors.hpp"
#include "core/thread_name.hpp"
#include "protocol/text.hpp"
#include "transport/ipc.hpp"

namespace ringstream {

std::shared_ptr<BorrowedMemory::Mapping> BorrowedMemory::map(const Descriptor& file) {
  struct stat status{};
  if (fstat(file.get(), &status) != 0) throw IoError("{}", system_error_text(errno));
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<Mapping> mapping = newest_.lock();
  if (mapping && mapping->inode == status.st_ino) return mapping;
  newest_ = mapping = std::make_shared<Mapping>();
  mapping->memory = shared_memory::map_block(file);
  mapping->inode = status.st_ino;
  // This takes tenths of a second, in which frames are copied once more rather than left waiting.
  pinning_ = std::jthread([this, mapping] {
    name_this_thread("pin");
    try {
      mapping->pin = pin_(mapping->memory.bytes());
    } catch (const std::exception& error) {
      log::warning("frames will be copied once more on their way to the GPU: {}", error.what());
    }
    log::info("frames come through {} MiB of the relay's memory", mapping->memory.size() >> 20U);
  });
  return mapping;
}

/// Lives as long as any of its loans, since closing its socket returns them all. Thread-safe.
class MemoryBorrower::Debts {
 public:
  Debts(Descriptor socket, std::shared_ptr<BorrowedMemory::Mapping> mapping, std::uint64_t token)
      : socket_(std::move(socket)), mapping_(std::move(mapping)) {
    send_number(token, true);
  }

  [[nodiscard]] const Buffer& memory() const { return mapping_->memory; }
  /// Frames that wait, as while a plan is built, must leave the relay room for those that follow.
  [[nodiscard]] bool are_excessive() const { return mapping_->borrowed_bytes > memory().size() / 2; }

  void incur(std::size_t bytes) {
    mapping_->borrowed_bytes += bytes;
    const std::scoped_lock lock(mutex_);
    ++open_loans_;
  }

  void settle(std::uint64_t loan, std::size_t bytes) {
    mapping_->borrowed_bytes -= bytes;
    const std::scoped_lock lock(mutex_);
    unreported_bytes_ += bytes;
    // Small frames share a system call.
    send_number(loan, --open_loans_ == 0 || unreported_bytes_ >= memory().size() / 256);
  }

 private:
  /// What a stalled relay does not take goes with the next number.
  void send_number(std::uint64_t number, bool now) {
    unsent_ += as_text(std::as_bytes(std::span(&number, 1)));
    if (!now) return;
    unreported_bytes_ = 0;
    const ssize_t count = send(socket_.get(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL);
    if (count > 0) unsent_.erase(0, static_cast<std::size_t>(count));
  }

  const Descriptor socket_;
  const std::shared_ptr<BorrowedMemory::Mapping> mapping_;
  std::mutex mutex_;
  std::size_t open_loans_ = 0;
  std::size_t unreported_bytes_ = 0;
  std::string unsent_;
};

MemoryBorrower::MemoryBorrower(std::string_view offer, std::shared_ptr<BorrowedMemory> memory)
    : memory_(std::move(memory)) {
  const std::optional<shared_memory::Offer> read = shared_memory::read_offer(offer);
  if (!read) return;
  token_ = read->token;
  try {
    socket_ = ipc::begin_connecting(read->endpoint()).descriptor;
  } catch (const IoError& error) {
    log::debug("the relay's memory is out of reach: {}", error.what());
  }
}

void MemoryBorrower::advance() {
  if (!pending()) return;
  try {
    if (!shared_memory::is_kin(socket_)) throw IoError("the relay has neither the service's user nor its group");
    const std::optional<Descriptor> file = shared_memory::receive_file(socket_);
    if (!file) return;
    std::shared_ptr<BorrowedMemory::Mapping> mapping = memory_->map(*file);
    debts_ = std::make_shared<Debts>(std::move(socket_), std::move(mapping), token_);
  } catch (const std::runtime_error& error) {
    socket_ = Descriptor();
    memory_->log_.write(log::Level::warning,
                        fmt::format("the copy comes through TCP, not shared memory: {}", error.what()));
  }
}

std::size_t MemoryBorrower::fill_in(std::string_view loan, std::vector<Buffer>& parts,
                                    const std::function<Buffer(std::size_t)>& allocate) {
  if (!debts_) throw InputError("it lent memory that it does not share");
  const shared_memory::Loan lent = shared_memory::read_loan(loan, parts.size(), debts_->memory().size());
  std::size_t bytes = 0;
  for (const auto& part : lent.parts) bytes += part.size;
  const bool copies = debts_->are_excessive();
  debts_->incur(bytes);
  const std::shared_ptr<void> share(
      debts_.get(), [debts = debts_, number = lent.number, bytes](void*) { debts->settle(number, bytes); });
  for (const auto& part : lent.parts) {
    const std::span<std::byte> shared = debts_->memory().bytes().subspan(part.offset, part.size);
    parts[part.index] = copies ? allocate(part.size) : Buffer(share, shared);
    if (copies) std::ranges::copy(shared, parts[part.index].data());
  }
  return bytes;
}

}  // namespace ringstream
