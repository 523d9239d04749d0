#include "client/subscriber.hpp"

#include <gmock/gmock.h>
#include <zmq.hpp>

#include "core/errors.hpp"
#include "protocol/text.hpp"
#include "protocol/topics.hpp"

namespace ringstream {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

constexpr std::chrono::seconds patience{30};

PublishedMessage pattern_message(std::uint64_t seq, const std::string& instance = "first") {
  const std::vector<std::uint64_t> frames{2 * seq, 2 * seq + 1};
  const std::vector<float> intensity{1, 2, 3, 4, 5, 6};
  Patterns patterns{.id = {3, "run"}, .name = "radial", .unit = "q_nm^-1", .labels = {{"region", {"a", "b"}}}};
  patterns.arrays = {
      {"frame", DataType::uint64, {2}, {"frame"}, "", Buffer::copy_of<std::uint64_t>(frames)},
      {"intensity", DataType::float32, {2, 3}, {"frame", "radial"}, "", Buffer::copy_of<float>(intensity)}};
  return {pattern_topic("radial"), instance, seq, patterns};
}

PublishedMessage status_message(std::uint64_t seq, std::map<std::string, std::uint64_t> topics) {
  return {std::string(status_topic), "first", seq, Status{.topics = std::move(topics)}};
}

template <typename Body>
Body round_trip(std::string_view topic, const Body& body) {
  return std::get<Body>(decode_published(encode_published({std::string(topic), "first", 1, body})).body);
}

TEST(Published, PatternsShareTheirArraysAndAlignThemIfNeeded) {
  std::vector<Buffer> parts = encode_published(pattern_message(1));
  const Buffer shifted = Buffer::allocate(parts[2].size() + 1).slice(1, parts[2].size());
  std::ranges::copy(parts[2].bytes(), shifted.data());
  parts[2] = shifted;
  const auto patterns = std::get<Patterns>(decode_published(parts).body);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(patterns.arrays.at(0).data.data()) % 8, 0U);
  EXPECT_EQ(patterns.arrays.at(1).data.data(), parts[3].data());
  EXPECT_EQ(frame_count(patterns), 2U);
  EXPECT_THAT(values_of(*find_array(patterns, "frame"), 1), ElementsAre(3));
  EXPECT_THAT(values_of(*find_array(patterns, "intensity"), 1), ElementsAre(4, 5, 6));
  EXPECT_THAT(patterns.labels.at("region"), ElementsAre("a", "b"));
}

TEST(Published, StartsEndsAndStatusesComeBackWhole) {
  const SeriesHeader header{.detector = "Eiger \xff", .distance = 2, .user_data_json = R"({"a":[1,-2,0.5,null]})"};
  const auto start =
      round_trip(series_start_topic, SeriesStart{{3, "run"}, 9, true, "now", std::make_shared<SeriesHeader>(header)});
  EXPECT_EQ(start.expected, 9U);
  EXPECT_TRUE(start.joined_late);
  EXPECT_EQ(start.header->detector, "Eiger \uFFFD");
  EXPECT_EQ(start.header->distance, 2);
  EXPECT_EQ(start.header->wavelength, std::nullopt);
  EXPECT_EQ(start.header->user_data_json, header.user_data_json);

  const SeriesEnd end{.id = {3, "run"}, .reason = "end", .first_frame = 0, .counts = {10, 6, 3, 1, 2}, .file = "a.h5"};
  const SeriesEnd last = round_trip(status_topic, Status{.last_end = end}).last_end.value();
  EXPECT_EQ(last.first_frame, 0U);
  EXPECT_EQ(last.expected, std::nullopt);
  EXPECT_EQ(last.file, "a.h5");
  EXPECT_THAT((std::array{last.counts.received, last.counts.reduced, last.counts.rejected, last.counts.dropped,
                          last.counts.missing}),
              ElementsAre(10, 6, 3, 1, 2));
}

TEST(Published, MalformedMessagesAreRefused) {
  const std::vector<Buffer> whole = encode_published(pattern_message(1));
  for (std::size_t part = 1; part < whole.size(); ++part) {
    EXPECT_THROW(decode_published(std::span(whole).first(part)), InputError);
    for (std::size_t size = 0; size < whole[part].size(); ++size) {
      std::vector<Buffer> cut = whole;
      cut[part] = cut[part].slice(0, size);
      EXPECT_THROW(decode_published(cut), InputError) << part << " " << size;
    }
  }
  const auto decoding = [&](const std::string& map) {
    return [&whole, map] { decode_published(std::vector{whole[0], Buffer::copy_of(bytes_of(map))}); };
  };
  EXPECT_THAT(decoding("\x81\xa7version\x02"), ThrowsMessage<InputError>(HasSubstr("version 2")));
  EXPECT_THAT(decoding("\xdd\xff\xff\xff\xff"), ThrowsMessage<InputError>(HasSubstr("not whole")));
  EXPECT_THAT(decoding(std::string(100'000, '\x91') + "\x01"), ThrowsMessage<InputError>(HasSubstr("depth")));
}

TEST(LossTracker, CountsGapsButNotWhatCameBeforeJoining) {
  LossTracker tracker({"pattern/"});
  EXPECT_THAT(tracker.observe(pattern_message(50)).losses, IsEmpty());
  EXPECT_THAT(tracker.observe(pattern_message(51)).losses, IsEmpty());
  EXPECT_THAT(tracker.observe(pattern_message(55)).losses, ElementsAre(Loss{"pattern/radial/", 3}));
}

TEST(LossTracker, SeesALostTailOnceAndOnlyInItsOwnTopics) {
  LossTracker tracker({"pattern/radial/"});
  EXPECT_THAT(tracker.observe(status_message(1, {{"pattern/radial/", 7}, {"pattern/cake/", 7}})).losses, IsEmpty());
  EXPECT_THAT(tracker.observe(status_message(2, {{"pattern/radial/", 9}, {"pattern/cake/", 9}})).losses,
              ElementsAre(Loss{"pattern/radial/", 2}));
  EXPECT_THAT(tracker.observe(pattern_message(10)).losses, IsEmpty());
}

TEST(LossTracker, SeesTheLostHeadOfANewTopic) {
  LossTracker tracker({""});
  tracker.observe(status_message(1, {}));
  EXPECT_THAT(tracker.observe(pattern_message(3)).losses, ElementsAre(Loss{"pattern/radial/", 2}));
}

TEST(LossTracker, ARestartIsNoLoss) {
  LossTracker tracker({""});
  EXPECT_FALSE(tracker.observe(pattern_message(5)).restarted);
  const Continuity after = tracker.observe(pattern_message(9, "second"));
  EXPECT_TRUE(after.restarted);
  EXPECT_THAT(after.losses, IsEmpty());
}

class Subscription : public testing::Test {
 protected:
  Subscription() {
    publisher_.set(zmq::sockopt::linger, 0);
    publisher_.set(zmq::sockopt::rcvtimeo, 30'000);
    publisher_.bind("tcp://127.0.0.1:*");
    subscriber.emplace(publisher_.get(zmq::sockopt::last_endpoint), SubscriberOptions::every_frame("radial"));
    zmq::message_t subscription;
    for (int topic = 0; topic < 4; ++topic) EXPECT_TRUE(publisher_.recv(subscription));
  }

  void publish(const std::vector<Buffer>& parts) {
    for (const Buffer& part : parts) {
      publisher_.send(zmq::const_buffer(part.data(), part.size()),
                      &part == &parts.back() ? zmq::send_flags::none : zmq::send_flags::sndmore);
    }
  }

  std::optional<Subscriber> subscriber;

 private:
  zmq::context_t context_;
  zmq::socket_t publisher_{context_, zmq::socket_type::xpub};
};

TEST_F(Subscription, TimesOutAndPassesOverWhatItCannotUse) {
  EXPECT_FALSE(subscriber->receive(std::chrono::milliseconds(1)));
  PublishedMessage other = pattern_message(1);
  other.topic = pattern_topic("radial2");
  publish(encode_published(other));
  publish({Buffer::copy_of(bytes_of(status_topic))});
  publish(encode_published(pattern_message(4)));
  EXPECT_EQ(subscriber->receive(patience).value().message.seq, 4U);
  EXPECT_EQ(subscriber->totals().unreadable, 1U);
}

TEST_F(Subscription, DrainingKeepsTheNewestPatternAndEveryLoss) {
  for (std::uint64_t seq = 1; seq <= 200; ++seq) {
    if (seq % 10 != 5) publish(encode_published(pattern_message(seq)));
  }
  publish(encode_published({std::string(series_end_topic), "first", 1, SeriesEnd{}}));

  std::uint64_t kept = 0;
  std::uint64_t lost = 0;
  std::uint64_t newest = 0;
  for (bool ended = false; !ended;) {
    const std::vector<Received> batch = subscriber->receive_newest(patience);
    ASSERT_THAT(batch.size(), testing::AnyOf(1U, 2U));
    ended = batch.back().message.topic == series_end_topic;
    if (ended && batch.size() == 1) break;
    ++kept;
    newest = batch.front().message.seq;
    for (const Loss& loss : batch.front().losses) lost += loss.messages;
  }
  EXPECT_EQ(newest, 200U);
  EXPECT_EQ(lost, 20U);
  EXPECT_EQ(kept + subscriber->totals().skipped, 180U);
}

}  // namespace
}  // namespace ringstream
