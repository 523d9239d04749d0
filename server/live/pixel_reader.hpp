#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <semaphore>

#include "http/route.hpp"
#include "server/live/picture.hpp"
#include "server/live/topics.hpp"

namespace ringstream::live {

/// A window of a picture, with where its pixels lie. `arrays` has its `counts` and `masked` shares.
FeedMessage encode_picture(const std::string& topic, const Picture& picture, const PixelWindow& window,
                           nlohmann::json header, std::vector<Array> arrays);

/// Answers a page that looks closer at a picture. It decodes on the host, only the blocks that are asked about, for one
/// request at a time, and rests after each. Thread-safe.
class PixelReader {
 public:
  explicit PixelReader(PictureStore& pictures) : pictures_(pictures) {}

  /// `GET /api/live/picture/WHAT?picture=ID`, in the feed's form. WHAT is `window`, with `top`, `left`, `rows`,
  /// `columns` and `factor`; `pixel`, with `row` and `column`; or `edition`, which a paused page keeps asking for.
  HttpResponse answer(const HttpRequest& request, const DetectorState& state);
  /// Frees what was decoded.
  void forget();

 private:
  using Clock = std::chrono::steady_clock;

  /// The last picture that was read. Its blocks are decoded as they are needed.
  struct Decoded {
    Buffer chunk;
    std::vector<ChunkBlock> waiting;
    Buffer pixels;
  };

  /// The whole frame's memory, in which these rows can be read.
  const Buffer& decode_rows(const Picture& picture, std::size_t top, std::size_t rows);
  FeedMessage read_window(const Picture& picture, const HttpRequest& request);
  FeedMessage read_pixel(const Picture& picture, const HttpRequest& request);

  PictureStore& pictures_;
  /// Those that wait must leave the server threads for its other routes.
  std::counting_semaphore<> places_{4};
  std::mutex turn_;
  Clock::time_point rested_;
  Decoded decoded_;
};

}  // namespace ringstream::live
