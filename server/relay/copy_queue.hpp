#pragma once

#include <map>
#include <mutex>

#include "core/log.hpp"
#include "protocol/stream_label.hpp"
#include "transport/supply.hpp"

namespace ringstream {

/// The relay's second copy of the stream. It never makes its producer wait: it sheds its oldest images, and keeps the
/// starts and ends. Thread-safe.
class CopyQueue final : public Supply {
 public:
  struct Counts {
    /// Of the images that wait.
    std::size_t held_bytes = 0;
    std::uint64_t delivered = 0;
    std::uint64_t shed = 0;
    std::uint64_t series_forgotten = 0;
  };

  /// When the starts and ends that wait exceed `boundary_bytes`, the oldest series are forgotten whole.
  CopyQueue(std::size_t image_bytes, std::size_t boundary_bytes)
      : image_capacity_(image_bytes), boundary_capacity_(boundary_bytes) {}

  /// What is neither a start nor an end is treated as an image.
  void push(SharedMessage message, const StreamLabel& label);
  [[nodiscard]] Counts counts() const;
  /// Nothing waits or is on its way.
  [[nodiscard]] bool empty() const;
  /// The newest start has had no end.
  [[nodiscard]] bool series_open() const;

  std::optional<Loan> lend() override;
  void delivered(std::uint64_t ticket) override;
  void take_back(std::uint64_t ticket) override;
  /// The start of the series that the next message continues.
  SharedMessage opening() override;

 private:
  struct Entry {
    SharedMessage message;
    StreamLabel::Kind kind = StreamLabel::Kind::other;
    /// Of the series that it continues, if any.
    SharedMessage start;
    bool closes_series = false;
  };

  /// By ticket, which is the order of arrival.
  using Entries = std::map<std::uint64_t, Entry>;

  struct Line {
    Entries entries;
    std::size_t bytes = 0;

    void add(std::uint64_t ticket, Entry entry);
    Entries::node_type take_oldest();
    void erase(std::uint64_t first, std::uint64_t beyond);
  };

  Line& line_of(const Entry& entry);
  /// The line with the oldest entry; null if both are empty.
  Line* next_line();
  void shed_images();
  bool forget_oldest_series();

  const std::size_t image_capacity_;
  const std::size_t boundary_capacity_;
  log::Throttle shed_log_;
  log::Throttle forget_log_;

  mutable std::mutex mutex_;
  Line images_;
  Line boundaries_;
  Entries lent_;
  SharedMessage open_start_;
  std::optional<std::uint64_t> open_series_;
  std::uint64_t next_ticket_ = 0;
  Counts counts_;
};

}  // namespace ringstream
