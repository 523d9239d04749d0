#include "transport/memory_lender.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <array>
#include <random>

#include "core/errors.hpp"
#include "core/thread_name.hpp"
#include "transport/ipc.hpp"
#include "transport/message_memory.hpp"

namespace ringstream {
namespace {

std::uint64_t unguessable_number() {
  std::random_device random;
  return std::uint64_t{random()} << 32U | random();
}

}  // namespace

std::optional<shared_memory::Loan> LoanAccount::lend(const SharedMessage& message) {
  const std::scoped_lock lock(mutex_);
  shared_memory::Loan loan{.number = loans_made_};
  for (std::size_t index = 0; index < message->parts.size() && loan.parts.size() < loan.most_parts; ++index) {
    const Bytes part = message->parts[index];
    const auto offset =
        reinterpret_cast<std::uintptr_t>(part.data()) - reinterpret_cast<std::uintptr_t>(memory_.data());
    if (offset < memory_.size()) loan.parts.push_back({.index = index, .offset = offset, .size = part.size()});
  }
  if (loan.parts.empty()) return std::nullopt;
  loans_.emplace_hint(loans_.end(), loans_made_++, message);
  lent_bytes_ += message->size();
  return loan;
}

MemoryLender::MemoryLender(std::size_t bytes)
    : bytes_(bytes),
      name_(unguessable_number()),
      listener_(ipc::listen(shared_memory::Offer{.socket = name_}.endpoint(), "the socket for it")),
      wake_event_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) {
  if (!wake_event_.valid()) throw IoError("there are too many open files");
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

Buffer MemoryLender::allocate(std::size_t bytes) {
  // A small part costs less to send than to lend, and a few huge ones would take all the room.
  constexpr std::size_t small_part = std::size_t{32} << 10U;
  if (bytes > small_part && bytes <= bytes_ / 4) {
    std::unique_lock lock(arena_mutex_);
    const std::shared_ptr<Arena> arena = arena_;
    lock.unlock();
    if (std::optional<Buffer> shared = arena ? arena->allocate(bytes) : std::nullopt) return std::move(*shared);
  }
  return allocate_message_part(bytes);
}

std::shared_ptr<LoanAccount> MemoryLender::open_account() {
  auto account = std::make_shared<LoanAccount>(shared_memory::Offer{.socket = name_, .token = unguessable_number()});
  const std::scoped_lock lock(mutex_);
  std::erase_if(offered_, [](const auto& entry) { return entry.second.expired(); });
  offered_[account->offer().token] = account;
  return account;
}

MemoryLender::Counts MemoryLender::counts() const {
  const std::scoped_lock lock(mutex_);
  Counts counts{.loans = closed_loans_};
  for (const Borrower& borrower : borrowers_) {
    if (!borrower.account) continue;
    const std::scoped_lock account_lock(borrower.account->mutex_);
    ++counts.borrowers;
    counts.loans += borrower.account->loans_made_;
    counts.lent_bytes += borrower.account->lent_bytes_;
  }
  return counts;
}

void MemoryLender::run(const std::stop_token& stop) {
  name_this_thread("loans");
  const std::stop_callback wake_on_stop(stop, [this] { eventfd_write(wake_event_.get(), 1); });
  std::vector<pollfd> watched;
  for (bool accepting = true; !stop.stop_requested();) {
    watched.assign({{.fd = wake_event_.get(), .events = POLLIN},
                    {.fd = accepting ? listener_.descriptor.get() : -1, .events = POLLIN}});
    for (const Borrower& borrower : borrowers_) watched.push_back({.fd = borrower.socket.get(), .events = POLLIN});
    if (poll(watched.data(), watched.size(), std::exchange(accepting, true) ? -1 : 500) <= 0) continue;

    // Giving back its pages takes long, so that comes after the lock.
    std::shared_ptr<shared_memory::Block> unused;
    const std::scoped_lock lock(mutex_);
    auto polled = watched.begin() + 2;
    for (auto borrower = borrowers_.begin(); borrower != borrowers_.end();) {
      const bool stays = (polled++)->revents == 0 || read(*borrower);
      if (!stays) close_account(*borrower);
      borrower = stays ? std::next(borrower) : borrowers_.erase(borrower);
    }
    if (watched[1].revents != 0) {
      std::optional<tcp::Socket> socket = tcp::accept(listener_);
      // Out of descriptors, the listener would wake us without end.
      accepting = socket.has_value();
      if (socket) admit(std::move(socket->descriptor));
    }
    if (!borrowers_.empty()) continue;
    unused.swap(block_);
    const std::scoped_lock arena_lock(arena_mutex_);
    arena_ = nullptr;
  }
}

void MemoryLender::admit(Descriptor socket) {
  constexpr std::size_t most_borrowers = 256;
  try {
    if (!shared_memory::is_kin(socket)) throw IoError("the service has neither the relay's user nor its group");
    if (borrowers_.size() >= most_borrowers) throw IoError("{} links have it already", most_borrowers);
    if (!block_) open_block();
    if (shared_memory::send_file(socket, block_->file)) borrowers_.push_back({.socket = std::move(socket)});
  } catch (const IoError& error) {
    log_.write(log::Level::warning, fmt::format("the copy goes through TCP, not shared memory: {}", error.what()));
  }
}

/// Messages that wait for the writer keep a whole block alive, so a service that restarts must not leave one each time.
void MemoryLender::open_block() {
  std::shared_ptr<Arena> arena = last_arena_.lock();
  block_ = arena ? last_block_.lock() : std::make_shared<shared_memory::Block>(shared_memory::make_block(bytes_));
  if (!arena) arena = std::make_shared<Arena>(Buffer(block_, block_->memory.bytes()));
  last_arena_ = arena;
  last_block_ = block_;
  const std::scoped_lock lock(arena_mutex_);
  arena_ = std::move(arena);
}

/// We never hang up first, since only the borrower knows when it has done reading.
bool MemoryLender::read(Borrower& borrower) {
  std::array<char, 4096> input{};
  const ssize_t count = recv(borrower.socket.get(), input.data(), input.size(), 0);
  if (count <= 0) return count < 0 && errno != ECONNRESET;
  borrower.unread.append(input.data(), static_cast<std::size_t>(count));
  std::size_t used = 0;
  for (std::uint64_t number = 0; used + sizeof number <= borrower.unread.size(); used += sizeof number) {
    std::memcpy(&number, borrower.unread.data() + used, sizeof number);
    take_number(borrower, number);
  }
  borrower.unread.erase(0, used);
  return true;
}

void MemoryLender::take_number(Borrower& borrower, std::uint64_t number) {
  const bool is_token = !std::exchange(borrower.has_answered, true);
  if (is_token) {
    if (const auto offered = offered_.extract(number)) borrower.account = offered.mapped().lock();
  }
  if (!borrower.account || !block_) return;
  LoanAccount& account = *borrower.account;
  const std::scoped_lock lock(account.mutex_);
  if (is_token) {
    account.memory_ = block_->memory;
  } else if (const auto loan = account.loans_.extract(number)) {
    account.lent_bytes_ -= loan.mapped()->size();
  }
}

void MemoryLender::close_account(const Borrower& borrower) {
  if (!borrower.account) return;
  const std::scoped_lock lock(borrower.account->mutex_);
  borrower.account->memory_ = {};
  borrower.account->loans_.clear();
  closed_loans_ += borrower.account->loans_made_;
}

}  // namespace ringstream
