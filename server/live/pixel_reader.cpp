#include "server/live/pixel_reader.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <thread>

#include "core/errors.hpp"
#include "protocol/text.hpp"
#include "reduce/engine/valid_values.hpp"
#include "server/live/detector_angles.hpp"

namespace ringstream::live {
namespace {

constexpr std::size_t longest_window_side = 1280;
/// An answer is followed by a rest this many times as long as it took, so all pages together get a quarter of a core.
constexpr int reading_rest_ratio = 3;
constexpr std::chrono::seconds longest_reading_rest{1};

std::size_t whole_parameter(const HttpRequest& request, const std::string& name, std::size_t least, std::size_t most) {
  const std::string text = request.parameter(name).value_or("");
  const auto number = text_as_number<std::size_t>(text);
  if (number && *number >= least && *number <= most) return *number;
  throw InputError("{} is '{}'; expected a whole number from {} to {}", name, excerpt_of(text), least, most);
}

PixelWindow window_asked_for(const HttpRequest& request, Shape frame) {
  PixelWindow window{.top = whole_parameter(request, "top", 0, frame.rows - 1),
                     .left = whole_parameter(request, "left", 0, frame.columns - 1)};
  window.size = {.rows = whole_parameter(request, "rows", 1, frame.rows - window.top),
                 .columns = whole_parameter(request, "columns", 1, frame.columns - window.left)};
  const std::size_t longest = std::max(window.size.rows, window.size.columns);
  window.factor = whole_parameter(request, "factor", (longest + longest_window_side - 1) / longest_window_side,
                                  std::max(frame.rows, frame.columns));
  return window;
}

/// Of each square's pixels that are valid and not masked; NaN if there is none.
template <typename Pixel>
std::vector<double> means_of_squares(const Picture& picture, const Pixel* pixels, const PixelWindow& window) {
  const ValidValues valid = valid_values(picture.batch);
  const Shape squares = window.squares();
  std::vector<double> means(squares.pixels());
  std::vector<std::size_t> counted(squares.pixels());
  for (std::size_t row = 0; row < window.size.rows; ++row) {
    const std::size_t first = (window.top + row) * picture.batch.format.shape.columns + window.left;
    const std::uint8_t* const masked = &picture.mask->values[first];
    std::size_t square = row / window.factor * squares.columns;
    for (std::size_t column = 0; column < window.size.columns; ++square) {
      for (const std::size_t end = std::min(column + window.factor, window.size.columns); column < end; ++column) {
        const auto value = static_cast<double>(pixels[first + column]);
        if (masked[column] != 0 || !valid.contains(value)) continue;
        means[square] += value;
        ++counted[square];
      }
    }
  }
  for (std::size_t square = 0; square < means.size(); ++square) means[square] /= static_cast<double>(counted[square]);
  return means;
}

}  // namespace

FeedMessage encode_picture(const std::string& topic, const Picture& picture, const PixelWindow& window,
                           nlohmann::json header, std::vector<Array> arrays) {
  const Shape frame = picture.batch.format.shape;
  header.update({{"picture", picture.id},
                 {"edition", picture.edition},
                 {"series", picture.run.series},
                 {"run", picture.run.run},
                 {"frame", picture.number},
                 {"reducible", picture.reducible},
                 {"rows", frame.rows},
                 {"columns", frame.columns},
                 {"top", window.top},
                 {"left", window.left},
                 {"bottom", window.top + window.size.rows},
                 {"right", window.left + window.size.columns},
                 {"factor", window.factor}});
  header.update(describe_placement(picture, window, arrays));
  return encode_feed_message(topic, std::move(header), arrays);
}

HttpResponse PixelReader::answer(const HttpRequest& request, const DetectorState& state) {
  const std::string what = request.path.substr(request.path.rfind('/') + 1);
  if (what != "window" && what != "pixel" && what != "edition") {
    return error_response(404, "expected window, pixel or edition");
  }
  const std::uint64_t id = whole_parameter(request, "picture", 0, SIZE_MAX);
  std::shared_ptr<const Picture> picture = pictures_.find(id, what == "edition");
  if (!picture) return error_response(410, "this frame is no longer kept");
  if (!places_.try_acquire()) return error_response(503, "too many pages ask for pixels");
  const std::shared_ptr<void> place(nullptr, [this](void* /*nothing*/) { places_.release(); });

  const std::scoped_lock turn(turn_);
  std::this_thread::sleep_until(rested_);
  const auto began = Clock::now();
  // Another request may have made a new edition meanwhile.
  if (auto newer = pictures_.find(id, false)) picture = std::move(newer);
  if (picture->is_outdated(state)) {
    Picture next = *picture;
    pictures_.apply_settings(next, state);
    picture = std::make_shared<const Picture>(std::move(next));
    pictures_.keep(picture);
  }
  const FeedMessage message = what == "window"  ? read_window(*picture, request)
                              : what == "pixel" ? read_pixel(*picture, request)
                                                : encode_feed_message("edition", {{"edition", picture->edition}});
  rested_ = Clock::now() + std::min<Clock::duration>((Clock::now() - began) * reading_rest_ratio, longest_reading_rest);
  return {.content_type = "application/octet-stream", .body = *message};
}

void PixelReader::forget() {
  const std::scoped_lock turn(turn_);
  decoded_ = {};
}

const Buffer& PixelReader::decode_rows(const Picture& picture, std::size_t top, std::size_t rows) {
  const FrameFormat& format = picture.batch.format;
  const auto refuse = [&](ChunkFault fault) {
    decoded_ = {};
    throw InputError("frame {} cannot be decoded: {}", picture.number, describe(fault));
  };
  if (decoded_.chunk.data() != picture.chunk.data()) {
    decoded_ = {.chunk = picture.chunk, .pixels = Buffer::allocate(format.frame_bytes())};
    const ChunkFault fault = find_blocks(format, picture.chunk.bytes(), decoded_.waiting);
    if (fault != ChunkFault::none) refuse(fault);
  }
  const std::size_t row_bytes = format.shape.columns * size_of(format.type);
  const auto needed = std::ranges::partition(decoded_.waiting, [&](const ChunkBlock& block) {
    return block.offset + block.size <= top * row_bytes || block.offset >= (top + rows) * row_bytes;
  });
  for (const ChunkBlock& block : needed) {
    if (!decode_block(block, size_of(format.type), decoded_.pixels.data() + block.offset)) refuse(ChunkFault::corrupt);
  }
  decoded_.waiting.erase(needed.begin(), needed.end());
  return decoded_.pixels;
}

FeedMessage PixelReader::read_window(const Picture& picture, const HttpRequest& request) {
  const PixelWindow window = window_asked_for(request, picture.batch.format.shape);
  const Buffer& pixels = decode_rows(picture, window.top, window.size.rows);
  const std::vector<double> means = visit_type(picture.batch.format.type, [&]<typename Pixel>(Pixel /*zero*/) {
    return means_of_squares(picture, pixels.as<const Pixel>().data(), window);
  });
  const std::vector shape{window.squares().rows, window.squares().columns};
  // Single counts are sent exactly, which above 2^24 takes twice the bytes.
  const bool needs_doubles =
      window.factor == 1 && std::ranges::any_of(means, [](double count) { return std::abs(count) > 0x1p24; });
  return encode_picture("window", picture, window, nlohmann::json::object(),
                        {needs_doubles ? array_of("counts", means, shape)
                                       : array_of("counts", std::vector<float>(means.begin(), means.end()), shape),
                         array_of("masked", masked_shares(*picture.mask, window).values, shape)});
}

FeedMessage PixelReader::read_pixel(const Picture& picture, const HttpRequest& request) {
  const Shape frame = picture.batch.format.shape;
  const std::size_t row = whole_parameter(request, "row", 0, frame.rows - 1);
  const std::size_t column = whole_parameter(request, "column", 0, frame.columns - 1);
  const Buffer& pixels = decode_rows(picture, row, 1);
  nlohmann::json header{{"picture", picture.id},
                        {"edition", picture.edition},
                        {"row", row},
                        {"column", column},
                        {"masked", picture.mask->at(row, column) != 0},
                        {"point", centre_of_pixel(picture, row, column)}};
  visit_type(picture.batch.format.type, [&]<typename Pixel>(Pixel /*zero*/) {
    const Pixel value = pixels.as<const Pixel>()[row * frame.columns + column];
    // As text, since JSON has no NaN, and would give a float32 the digits of a double.
    header["value"] = fmt::format("{}", value);
    header["valid"] = valid_values(picture.batch).contains(static_cast<double>(value));
  });
  return encode_feed_message("pixel", std::move(header));
}

}  // namespace ringstream::live
