#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>

#include "core/log.hpp"
#include "transport/shared_memory.hpp"

namespace ringstream {

/// A relay's memory as the links of one source see it. They share one mapping. Thread-safe.
class BorrowedMemory {
 public:
  /// Prepares memory for the engine, for as long as the result lives. It is called on a thread of its own.
  using Pin = std::function<std::shared_ptr<void>(Bytes)>;

  explicit BorrowedMemory(Pin pin) : pin_(std::move(pin)) {}

 private:
  friend class MemoryBorrower;

  struct Mapping {
    Buffer memory;
    std::uint64_t inode = 0;
    std::shared_ptr<void> pin;
    std::atomic<std::size_t> borrowed_bytes = 0;
  };

  std::shared_ptr<Mapping> map(const Descriptor& file);

  const Pin pin_;
  log::Throttle log_;
  std::mutex mutex_;
  std::weak_ptr<Mapping> newest_;
  std::jthread pinning_;
};

/// The service's side of `shared_memory`, for one TCP connection. It never waits for the relay. The parts that it gives
/// stay sound whatever becomes of the relay, of the connection and of this object.
class MemoryBorrower {
 public:
  /// Where the relay is on another machine, nothing comes of it.
  MemoryBorrower(std::string_view offer, std::shared_ptr<BorrowedMemory> memory);

  /// Until this is false, `advance` must be called now and then.
  [[nodiscard]] bool pending() const { return socket_.valid(); }
  void advance();

  /// Puts the lent parts in their places, and returns their size. Throws `InputError`.
  std::size_t fill_in(std::string_view loan, std::vector<Buffer>& parts,
                      const std::function<Buffer(std::size_t)>& allocate);

 private:
  class Debts;

  const std::shared_ptr<BorrowedMemory> memory_;
  std::uint64_t token_ = 0;
  Descriptor socket_;
  std::shared_ptr<Debts> debts_;
};

}  // namespace ringstream
