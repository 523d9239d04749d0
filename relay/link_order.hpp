#pragma once

#include <chrono>
#include <deque>
#include <set>
#include <tuple>

#include "protocol/stream_label.hpp"
#include "transport/message.hpp"

namespace ringstream {

/// Puts what a sender has dealt among several links back into its order. It drops nothing, and each link's messages
/// keep their own order. A state machine without I/O or a clock of its own.
///
/// A message goes on at once if its label shows that it is the next. Otherwise the earliest of all goes on when each
/// link has either brought a later one, or been silent for a while.
class LinkOrder {
 public:
  using Time = std::chrono::steady_clock::time_point;

  struct Options {
    std::size_t links = 1;
    Time::duration wait{};
    /// In place of `wait`, for a link that seems to hold a part of the series. It ends early if `held_bytes` are used
    /// up.
    Time::duration patience{};
    /// For all links together.
    std::size_t held_bytes = 0;
  };

  struct Item {
    SharedMessage message;
    StreamLabel label;
    /// Of a start.
    Announcement announced;
    Time arrived;
    /// Set by `next`: an image that follows its series' end, or a start that follows its images.
    bool late = false;
  };

  explicit LinkOrder(const Options& options) : options_(options), links_(options.links) {}

  void add(std::size_t link, Item item);
  /// Nothing has come on that link from `since` until `now`. Only its own thread can tell, and so only this ends a
  /// wait.
  void note_silence(std::size_t link, Time since, Time now, bool connected);
  /// It will bring nothing more.
  void note_gone(std::size_t link) { links_[link].gone = true; }
  /// To be called after each of those, until it gives nothing.
  std::optional<Item> next();

  /// It should not be read until the others have caught up.
  [[nodiscard]] bool is_ahead(std::size_t link) const { return is_ahead(links_[link]); }
  [[nodiscard]] std::size_t held() const;
  [[nodiscard]] std::size_t held_bytes() const;
  [[nodiscard]] Time last_heard() const;

 private:
  struct Link {
    std::deque<Item> items;
    std::size_t bytes = 0;
    Time heard;
    Time silent_until;
    /// Of its last message that went on.
    std::uint64_t turn = 0;
    bool connected = false;
    bool gone = false;
    /// An image has gone on without the one before it, while this link was silent as it still is.
    bool passed_over = false;
  };

  /// As far as its messages have gone on.
  struct Series {
    std::optional<std::uint64_t> number;
    bool open = false;
    Announcement announced;
    std::uint64_t next_frame = 0;
    std::uint64_t images = 0;
    /// Its start, or its rest, was given up while a link was silent.
    bool start_overdue = false;
    bool rest_overdue = false;

    [[nodiscard]] bool is_complete() const { return announced.images == next_frame && announced.images == images; }
  };

  /// Whether it is beyond the open series, how many series beyond, its place in its series, and its link's last turn.
  using Rank = std::tuple<bool, std::uint64_t, std::uint64_t, std::uint64_t>;

  [[nodiscard]] bool is_ahead(const Link& link) const { return link.bytes > options_.held_bytes / links_.size(); }
  [[nodiscard]] bool is_of_open_series(const StreamLabel& label) const;
  [[nodiscard]] bool is_late(const StreamLabel& label) const;
  /// Its first message.
  [[nodiscard]] bool is_next(const Link& own) const;
  [[nodiscard]] Rank rank_of(const Link& link) const;
  [[nodiscard]] bool may_pass(const Link& silent, const Item& item) const;
  Item take(Link& link, bool overdue);
  void follow(const Item& item, bool overdue);

  const Options options_;
  std::vector<Link> links_;
  Series series_;
  Series previous_;
  /// Of a stream that counts its messages.
  std::optional<std::uint64_t> last_message_;
  /// Of the starts that wait: their message's number if they have one, else their series'.
  std::multiset<std::uint64_t> starts_;
  std::uint64_t turns_ = 0;
};

}  // namespace ringstream
