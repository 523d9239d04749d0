#include "server/live/feed_message.hpp"

#include <nlohmann/json.hpp>

namespace ringstream::live {
namespace {

constexpr std::size_t padded_to_eight(std::size_t bytes) { return (bytes + 7) / 8 * 8; }

}  // namespace

FeedMessage encode_feed_message(const std::string& topic, nlohmann::json header, std::span<const Array> arrays) {
  header["topic"] = topic;
  auto& descriptions = header["arrays"] = nlohmann::json::array();
  std::size_t array_bytes = 0;
  for (const Array& array : arrays) {
    descriptions.push_back({{"name", array.name},
                            {"dtype", numpy_code_of(array.type)},
                            {"shape", array.shape},
                            {"dims", array.dims},
                            {"unit", array.unit}});
    array_bytes += padded_to_eight(array.data.size());
  }
  const std::string text = header.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  const auto length = static_cast<std::uint32_t>(text.size());

  std::string message;
  message.reserve(padded_to_eight(sizeof length + length) + array_bytes);
  const auto append_padded = [&message](const void* bytes, std::size_t size) {
    if (size > 0) message.append(static_cast<const char*>(bytes), size);
    message.resize(padded_to_eight(message.size()));
  };
  message.append(reinterpret_cast<const char*>(&length), sizeof length);
  append_padded(text.data(), text.size());
  for (const Array& array : arrays) append_padded(array.data.data(), array.data.size());
  return std::make_shared<const std::string>(std::move(message));
}

}  // namespace ringstream::live
