#include "relay/link_order.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <numeric>
#include <random>

#include "protocol/text.hpp"

namespace ringstream {
namespace {

using std::chrono_literals::operator""s;
using std::chrono_literals::operator""ms;
using testing::ElementsAre;
using testing::IsEmpty;

LinkOrder::Item dealt(std::string_view name, StreamLabel label, Announcement announced = {}) {
  return {.message = copy_as_message(std::vector{bytes_of(name)}), .label = label, .announced = announced};
}

LinkOrder::Item dealt_start(std::uint64_t series, std::optional<std::uint64_t> images = {}) {
  return dealt(fmt::format("start {}", series), {.kind = StreamLabel::Kind::start, .series = series}, {images});
}

LinkOrder::Item dealt_image(std::uint64_t series, std::uint64_t frame) {
  return dealt(fmt::format("{}/{}", series, frame),
               {.kind = StreamLabel::Kind::image, .series = series, .frame = frame});
}

LinkOrder::Item dealt_end(std::uint64_t series) {
  return dealt(fmt::format("end {}", series), {.kind = StreamLabel::Kind::end, .series = series});
}

/// Each step returns the names of the messages that go on.
class OrderRig {
 public:
  explicit OrderRig(std::size_t links, std::size_t held_bytes = 1U << 30U)
      : order({.links = links, .wait = 1s, .patience = 25s, .held_bytes = held_bytes}), links_(links) {}

  std::vector<std::string> add(std::size_t link, LinkOrder::Item item) {
    item.arrived = now_;
    order.add(link, std::move(item));
    return drain();
  }

  std::vector<std::string> pass(LinkOrder::Time::duration time) {
    now_ += time;
    for (std::size_t link = 0; link < links_; ++link) order.note_silence(link, {}, now_, true);
    return drain();
  }

  std::vector<std::string> drain() {
    std::vector<std::string> names;
    while (const auto item = order.next()) {
      names.push_back(std::string(as_text(item->message->parts.front())) + (item->late ? " late" : ""));
    }
    return names;
  }

  /// After an earlier series, since the first of all has nothing to show which message is the next.
  void open(std::uint64_t series, std::optional<std::uint64_t> images = {}) {
    add(0, dealt_end(series - 1));
    pass(1s);
    EXPECT_EQ(add(0, dealt_start(series, images)).size(), 1);
  }

  LinkOrder order;

 private:
  std::size_t links_;
  LinkOrder::Time now_;
};

enum class DealtStream : std::uint8_t { counting_up, any_numbers, one_number, counted_messages, with_calibration };

/// With series that are empty, short, aborted, or lack frames. The messages are named by their places.
std::vector<LinkOrder::Item> stream_to_deal(DealtStream kind, std::mt19937& random) {
  std::vector<LinkOrder::Item> items;
  const bool regular = kind == DealtStream::one_number;
  for (std::uint64_t count = 1; count <= 6; ++count) {
    const std::uint64_t series = kind == DealtStream::any_numbers ? 100 - 7 * count : regular ? 1 : count;
    const std::uint64_t frames =
        kind == DealtStream::any_numbers || (count == 1 && (regular || kind == DealtStream::with_calibration))
            ? 8 + random() % 8
            : random() % 14;
    const std::uint64_t announced = frames + (regular && frames < 6 ? 0 : random() % 2);
    items.push_back(dealt_start(series, random() % 3 == 0 && !regular ? std::nullopt : std::optional(announced)));
    if (kind == DealtStream::with_calibration) {
      items.back().announced.side_messages = true;
      items.push_back(dealt("", {.is_side = true}));
    }
    for (std::uint64_t frame = 0; frame < frames || (frame == 0 && kind == DealtStream::with_calibration); ++frame) {
      if (regular || frame == 0 || random() % 10 != 0) items.push_back(dealt_image(series, frame));
    }
    items.push_back(dealt_end(series));
  }
  for (std::size_t place = 0; place < items.size(); ++place) {
    items[place].message = dealt(std::to_string(place), {}).message;
    if (kind != DealtStream::counted_messages) continue;
    items[place].label.series.reset();
    items[place].label.message_number = 50 + place;
  }
  return items;
}

TEST(LinkOrder, RestoresTheSendersOrderWhateverEachLinksDelay) {
  using enum DealtStream;
  for (const DealtStream kind : {counting_up, any_numbers, one_number, counted_messages, with_calibration}) {
    for (unsigned seed = 0; seed < 40; ++seed) {
      std::mt19937 random(seed);
      const std::size_t links = 1 + seed % 5;
      const std::vector<LinkOrder::Item> sent = stream_to_deal(kind, random);
      // A sender passes over a link that is full.
      const bool in_turn = kind == one_number || kind == any_numbers || kind == with_calibration || seed % 2 == 0;
      std::vector<std::deque<LinkOrder::Item>> on_the_way(links);
      for (std::size_t place = 0; place < sent.size(); ++place) {
        on_the_way[(in_turn ? place : random()) % links].push_back(sent[place]);
      }
      OrderRig rig(links);
      std::vector<std::size_t> places;
      const auto note = [&](const std::vector<std::string>& names) {
        for (const std::string& name : names) places.push_back(std::stoul(name));
      };
      for (std::size_t left = sent.size(); left > 0;) {
        const std::size_t link = random() % links;
        for (auto run = 1 + random() % 6; run > 0 && !on_the_way[link].empty(); --run, --left) {
          note(rig.add(link, on_the_way[link].front()));
          on_the_way[link].pop_front();
        }
      }
      note(rig.pass(25s));
      std::vector<std::size_t> expected(sent.size());
      std::iota(expected.begin(), expected.end(), 0);
      ASSERT_EQ(places, expected) << "kind " << static_cast<int>(kind) << ", seed " << seed;
      EXPECT_EQ(rig.order.held_bytes(), 0);
    }
  }
}

TEST(LinkOrder, CompleteSeriesWaitForNothing) {
  OrderRig rig(4);
  rig.open(1, 2);
  EXPECT_THAT(rig.add(3, dealt_end(1)), IsEmpty());
  EXPECT_THAT(rig.add(1, dealt_image(1, 0)), ElementsAre("1/0"));
  EXPECT_THAT(rig.add(1, dealt("junk", {})), ElementsAre("junk"));
  EXPECT_THAT(rig.add(2, dealt_image(1, 1)), ElementsAre("1/1", "end 1"));
  EXPECT_THAT(rig.add(0, dealt_start(2)), ElementsAre("start 2"));
}

TEST(LinkOrder, EndOfAnAbortedSeriesWaitsUntilTheOtherLinksAreSilent) {
  OrderRig rig(2);
  rig.open(1, 10);
  rig.add(0, dealt_end(1));
  EXPECT_THAT(rig.pass(900ms), IsEmpty());
  // A message is on its way.
  rig.order.note_silence(1, LinkOrder::Time(1900ms), LinkOrder::Time(1900ms), true);
  EXPECT_THAT(rig.pass(900ms), IsEmpty());
  EXPECT_THAT(rig.pass(100ms), ElementsAre("end 1"));
  EXPECT_THAT(rig.add(0, dealt_start(2)), ElementsAre("start 2"));
  EXPECT_THAT(rig.add(1, dealt_image(1, 0)), ElementsAre("1/0 late"));
  EXPECT_THAT(rig.add(1, dealt_image(2, 0)), ElementsAre("2/0"));
}

TEST(LinkOrder, LinkThatHangsDelaysImagesOnceAndTheEndUntilItIsBack) {
  OrderRig rig(2);
  rig.open(1, 4);
  rig.add(0, dealt_image(1, 1));
  EXPECT_THAT(rig.pass(1s), ElementsAre("1/1"));
  EXPECT_THAT(rig.add(0, dealt_image(1, 3)), ElementsAre("1/3"));
  rig.add(0, dealt_end(1));
  EXPECT_THAT(rig.pass(20s), IsEmpty());
  EXPECT_THAT(rig.add(1, dealt_image(1, 0)), ElementsAre("1/0"));
  EXPECT_THAT(rig.add(1, dealt_image(1, 2)), ElementsAre("1/2", "end 1"));
}

TEST(LinkOrder, ImagesWaitLongForTheirStartButNotBeyondTheirMemory) {
  OrderRig rig(2, 2 * 3 * dealt_image(2, 0).message->held_bytes());
  rig.open(1, 1);
  rig.add(1, dealt_image(1, 0));
  rig.add(0, dealt_end(1));
  for (std::uint64_t frame = 0; frame < 3; ++frame) rig.add(0, dealt_image(2, frame));
  EXPECT_THAT(rig.pass(20s), IsEmpty());
  EXPECT_FALSE(rig.order.is_ahead(0));
  EXPECT_THAT(rig.add(0, dealt_image(2, 3)), ElementsAre("2/0", "2/1", "2/2", "2/3"));
  EXPECT_THAT(rig.add(1, dealt_start(2, 5)), ElementsAre("start 2 late"));
  EXPECT_THAT(rig.add(1, dealt_image(2, 4)), ElementsAre("2/4"));
  EXPECT_THAT(rig.add(0, dealt_end(2)), ElementsAre("end 2"));
}

TEST(LinkOrder, StraysAndRepeatedEndsHoldNoSeriesUp) {
  OrderRig rig(2);
  rig.open(5, 2);
  rig.add(0, dealt_image(9, 7));
  rig.add(0, dealt_image(5, 0));
  EXPECT_THAT(rig.add(1, dealt_image(5, 1)), ElementsAre("9/7", "5/0", "5/1"));
  EXPECT_THAT(rig.add(0, dealt_end(5)), ElementsAre("end 5"));
  rig.add(1, dealt_end(5));
  EXPECT_THAT(rig.add(0, dealt_start(6)), ElementsAre("end 5", "start 6"));
}

TEST(LinkOrder, AllGoesOnOnceTheLinksHaveGone) {
  OrderRig rig(3);
  rig.add(0, dealt_end(1));
  rig.add(1, dealt_image(1, 8));
  for (std::size_t link = 0; link < 3; ++link) rig.order.note_gone(link);
  EXPECT_THAT(rig.drain(), ElementsAre("1/8", "end 1"));
}

}  // namespace
}  // namespace ringstream
