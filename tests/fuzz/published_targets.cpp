// What passes between the publisher and its subscribers.

#include <optional>

#include "core/errors.hpp"
#include "protocol/published.hpp"
#include "protocol/text.hpp"
#include "protocol/topics.hpp"
#include "tests/fuzz/target.hpp"

namespace ringstream::fuzz {
namespace {

void require_sound_array(const Array& array) {
  std::size_t bytes = size_of(array.type);
  require(reinterpret_cast<std::uintptr_t>(array.data.data()) % bytes == 0);
  for (const std::size_t size : array.shape) bytes *= size;
  require(bytes == array.data.size() && (array.dims.empty() || array.dims.size() == array.shape.size()));
}

bool run_published(Bytes input) {
  PublishedMessage message;
  try {
    message = decode_published(split_parts(input));
  } catch (const InputError&) {
    return false;
  }
  if (const auto* patterns = std::get_if<Patterns>(&message.body)) {
    for (const Array& array : patterns->arrays) require_sound_array(array);
  }
  if (const auto* start = std::get_if<SeriesStart>(&message.body)) {
    require_json(start->header->fields_json);
    require_json(start->header->user_data_json);
  }
  return true;
}

std::vector<std::string> published_seeds() {
  const RunId id{3, "run"};
  const Buffer numbers = Buffer::copy_of(bytes_of("abcdefghijklmnop"));
  const Patterns patterns{.id = id,
                          .name = "radial",
                          .unit = "q_nm^-1",
                          .arrays = {{"frame", DataType::uint64, {2}, {"frame"}, "", numbers},
                                     {"intensity", DataType::float32, {2, 2}, {"frame", "region"}, "counts", numbers}},
                          .labels = {{"region", {"a", "b"}}}};
  const SeriesHeader header{.detector = "Eiger",
                            .shape = Shape{.rows = 2, .columns = 3},
                            .pixel_type = DataType::uint16,
                            .saturation = 9,
                            .channels = {{"a"}},
                            .distance = 0.5,
                            .flatfield_applied = true,
                            .fields_json = R"({"a":true})",
                            .user_data_json = R"({"a":[1,-2,0.5,null,"b"]})"};
  const SeriesStart start{id, 9, true, "now", std::make_shared<SeriesHeader>(header)};
  const SeriesEnd end{id, "end", 9, 0, {10, 6, 3, 1, 2}, false, "a.h5", "full", "no geometry"};
  const Status status{"running", "cpu", 1, end.counts, {{"status/", 4}}, end};
  std::vector<std::string> seeds;
  for (const PublishedMessage& message : {PublishedMessage{pattern_topic("radial"), "i", 1, patterns},
                                          {std::string(series_start_topic), "i", 1, start},
                                          {std::string(series_end_topic), "i", 1, end},
                                          {std::string(status_topic), "i", 1, status}}) {
    seeds.push_back(joined_parts(encode_published(message)));
  }
  return seeds;
}

}  // namespace

std::vector<Target> published_targets() { return {{"published", run_published, published_seeds}}; }

}  // namespace ringstream::fuzz
