#include "relay/copy_queue.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <random>

#include "protocol/text.hpp"

namespace ringstream {
namespace {

/// Plays the relay's source and a service that comes and goes. A message's text is its ticket.
class CopyQueueGame {
 public:
  using Kind = StreamLabel::Kind;

  CopyQueueGame(unsigned seed, std::uint64_t spill_bytes)
      : random_(seed), queue_(20'000, 10'000, SpillFile(testing::TempDir(), spill_bytes, 0, std::chrono::minutes(1))) {}

  /// The service first stays away until `reached`, which is up to the disk's thread.
  void play(bool (*reached)(const CopyQueue::Counts&)) {
    const auto give_up = std::chrono::steady_clock::now() + std::chrono::seconds(60);
    while (!reached(counts())) {
      ASSERT_LT(std::chrono::steady_clock::now(), give_up);
      push();
      visit(0);
    }
    for (int round = 0; round < 40; ++round) {
      for (auto pushes = random_() % 60; pushes > 0; --pushes) push();
      visit(random_() % 50);
    }
    push();
    while (!queue_.empty() && std::chrono::steady_clock::now() < give_up) visit(50);
    ASSERT_TRUE(queue_.empty());
  }

  /// Each series has come whole or not at all, and everything is counted.
  void check() const {
    EXPECT_TRUE(std::ranges::is_sorted(delivered_));
    const auto came = [this](std::uint64_t ticket) { return std::ranges::binary_search(delivered_, ticket); };
    std::array<std::uint64_t, 3> lacking{};
    for (std::uint64_t ticket = 0; ticket < sent_.size(); ++ticket) {
      const auto& [kind, start] = sent_[ticket];
      lacking.at(static_cast<std::size_t>(kind)) += came(ticket) ? 0 : 1;
      if (kind == Kind::end) {
        EXPECT_EQ(came(ticket), came(start)) << ticket;
      }
    }
    EXPECT_EQ(counts().series_forgotten, lacking[static_cast<std::size_t>(Kind::start)]);
    EXPECT_EQ(counts().shed, lacking[static_cast<std::size_t>(Kind::image)]);
    EXPECT_EQ(counts().delivered, delivered_.size());
  }

  [[nodiscard]] CopyQueue::Counts counts() const { return queue_.counts(); }

 private:
  struct Sent {
    Kind kind;
    std::uint64_t start;
  };

  static std::uint64_t ticket_of(const SharedMessage& message) {
    return std::stoull(std::string(as_text(message->parts.back())));
  }

  void push() {
    const auto dice = random_() % 10;
    Kind kind = dice < 6 ? Kind::image : Kind::end;
    if (sent_.empty() || sent_.back().kind == Kind::end || dice == 0) kind = Kind::start;
    const std::uint64_t ticket = sent_.size();
    sent_.push_back({kind, kind == Kind::start ? ticket : sent_.back().start});
    const Buffer text = Buffer::copy_of(bytes_of(fmt::format("{:{}}", ticket, 1 + random_() % 2000)));
    queue_.push(std::make_shared<WireMessage>(WireMessage{.parts = {{}, text.bytes()}, .storage = text}),
                {.kind = kind, .series = sent_.back().start});
  }

  /// The service connects, takes some messages, and leaves without acknowledging the last few.
  void visit(std::size_t tries) {
    std::this_thread::sleep_for(std::chrono::microseconds(300));
    const std::uint64_t forgotten = counts().series_forgotten;
    const SharedMessage opening = queue_.opening();
    std::deque<std::uint64_t> lent;
    for (; tries > 0; --tries) {
      const std::optional<Supply::Loan> loan = queue_.lend();
      if (!loan) {
        std::this_thread::yield();
        continue;
      }
      ASSERT_EQ(ticket_of(loan->message), loan->ticket);
      if (lent.empty() && counts().series_forgotten == forgotten) {
        // A start needs no opening.
        EXPECT_EQ(opening ? ticket_of(opening) : loan->ticket, sent_[loan->ticket].start);
        EXPECT_TRUE(!opening || ticket_of(opening) != loan->ticket);
      }
      lent.push_back(loan->ticket);
    }
    for (const std::size_t unacknowledged = random_() % 4; lent.size() > unacknowledged; lent.pop_front()) {
      queue_.delivered(delivered_.emplace_back(lent.front()));
    }
    for (const std::uint64_t ticket : lent) queue_.take_back(ticket);
  }

  std::mt19937 random_;
  CopyQueue queue_;
  std::vector<Sent> sent_;
  std::vector<std::uint64_t> delivered_;
};

TEST(CopyQueue, ShedsOnlyImagesWhileTheDiskHasRoom) {
  for (unsigned seed = 0; seed < 5; ++seed) {
    SCOPED_TRACE(seed);
    CopyQueueGame game(seed, 10'000'000);
    game.play([](const CopyQueue::Counts& counts) { return counts.spilled_bytes > 0; });
    game.check();
    EXPECT_GT(game.counts().shed, 0U);
    EXPECT_EQ(game.counts().series_forgotten, 0U);
  }
}

TEST(CopyQueue, KeepsAStartThatCameBackWhileItsEndIsOnItsWay) {
  using Kind = StreamLabel::Kind;
  CopyQueue queue(1, 1, std::nullopt);
  const auto push = [&queue](Kind kind, std::uint64_t series) {
    const Buffer text = Buffer::copy_of(bytes_of("message"));
    queue.push(std::make_shared<WireMessage>(WireMessage{.parts = {text.bytes()}, .storage = text}),
               {.kind = kind, .series = series});
  };
  push(Kind::start, 1);
  push(Kind::end, 1);
  const std::uint64_t start = queue.lend().value().ticket;
  ASSERT_TRUE(queue.lend());
  queue.take_back(start);
  push(Kind::start, 2);
  EXPECT_EQ(queue.counts().series_forgotten, 0U);
  EXPECT_EQ(queue.lend().value().ticket, start);
}

TEST(CopyQueue, ForgetsOnlyWholeSeriesWhenItHasNot) {
  for (unsigned seed = 0; seed < 5; ++seed) {
    SCOPED_TRACE(seed);
    CopyQueueGame game(seed, 8000);
    game.play([](const CopyQueue::Counts& counts) { return counts.spilled_bytes > 0 && counts.series_forgotten > 0; });
    game.check();
  }
}

}  // namespace
}  // namespace ringstream
