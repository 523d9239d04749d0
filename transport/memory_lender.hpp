#pragma once

#include <atomic>
#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "core/arena.hpp"
#include "core/log.hpp"
#include "transport/message.hpp"
#include "transport/shared_memory.hpp"
#include "transport/tcp.hpp"

namespace ringstream {

/// What one TCP connection's consumer has borrowed. It outlives the connection for as long as the consumer may read
/// that. Thread-safe.
class LoanAccount {
 public:
  explicit LoanAccount(shared_memory::Offer offer) : offer_(offer) {}

  [[nodiscard]] const shared_memory::Offer& offer() const { return offer_; }
  /// Of the parts that the consumer can read where they lie, if any. Keeps the message until the loan is returned.
  std::optional<shared_memory::Loan> lend(const SharedMessage& message);

 private:
  friend class MemoryLender;

  const shared_memory::Offer offer_;
  std::mutex mutex_;
  /// Empty unless the consumer has mapped it.
  Buffer memory_;
  std::map<std::uint64_t, SharedMessage> loans_;
  std::size_t lent_bytes_ = 0;
  std::uint64_t loans_made_ = 0;
};

/// The relay's side of `shared_memory`. The memory is used only while a consumer has it. A consumer that returns
/// nothing only makes further messages go to ordinary memory, and so through TCP. Thread-safe.
class MemoryLender {
 public:
  struct Counts {
    std::size_t borrowers = 0;
    std::uint64_t loans = 0;
    std::size_t lent_bytes = 0;
  };

  /// Throws `IoError`.
  explicit MemoryLender(std::size_t bytes);

  /// For a part of a message. Never waits. It must not be called once the destruction has begun, which ends all loans.
  Buffer allocate(std::size_t bytes);
  std::shared_ptr<LoanAccount> open_account();
  [[nodiscard]] Counts counts() const;

 private:
  struct Borrower {
    Descriptor socket;
    std::string unread;
    /// Null until it has sent its token.
    std::shared_ptr<LoanAccount> account;
    bool has_answered = false;
  };

  void run(const std::stop_token& stop);
  // With `mutex_`.
  void admit(Descriptor socket);
  void open_block();
  /// False once it has gone.
  bool read(Borrower& borrower);
  void take_number(Borrower& borrower, std::uint64_t number);
  void close_account(const Borrower& borrower);

  const std::size_t bytes_;
  const std::uint64_t name_;
  const tcp::Socket listener_;
  const Descriptor wake_event_;
  log::Throttle log_;

  std::mutex arena_mutex_;
  std::shared_ptr<Arena> arena_;

  mutable std::mutex mutex_;
  /// Null without a borrower, as `arena_` is.
  std::shared_ptr<shared_memory::Block> block_;
  std::weak_ptr<shared_memory::Block> last_block_;
  std::weak_ptr<Arena> last_arena_;
  /// By token, those that nobody has claimed.
  std::map<std::uint64_t, std::weak_ptr<LoanAccount>> offered_;
  std::list<Borrower> borrowers_;
  std::uint64_t closed_loans_ = 0;
  std::jthread thread_;
};

}  // namespace ringstream
