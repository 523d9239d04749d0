#include "server/live/topics.hpp"

#include <algorithm>
#include <array>

#include "core/errors.hpp"
#include "protocol/text.hpp"
#include "reduce/motion/motion.hpp"
#include "server/json_bodies.hpp"
#include "server/live/detector_angles.hpp"

namespace ringstream::live {
namespace {

constexpr double absent_number = std::numeric_limits<double>::quiet_NaN();

nlohmann::json overview_series_json(const SeriesStart& start, const std::optional<SeriesEnd>& end) {
  constexpr std::size_t longest_text = 200;
  return {{"series", start.id.series},
          {"run", start.id.run},
          {"expected", or_null(start.expected)},
          {"joined_late", start.joined_late},
          {"started", start.started},
          {"detector", start.header->detector.substr(0, longest_text)},
          {"ended", end ? nlohmann::json(end->reason) : nlohmann::json()}};
}

Array waterfall_table(const std::string& name, const History& history, std::size_t from, Extremes HistoryRow::* field) {
  const std::size_t rows = history.rows.size() - from;
  const std::size_t columns = history.axis.data.size() / sizeof(double);
  const Buffer table = Buffer::allocate(rows * columns * sizeof(float));
  for (std::size_t index = 0; index < rows; ++index) {
    const auto into = table.as<float>().subspan(index * columns, columns);
    if (const auto& row = history.rows[from + index]) {
      std::ranges::copy(((*row).*field).values, into.begin());
    } else {
      std::ranges::fill(into, std::numeric_limits<float>::quiet_NaN());
    }
  }
  return {.name = name, .type = DataType::float32, .shape = {rows, columns}, .data = table};
}

/// How many frames after its row's first each extreme came, in the narrowest type that holds them all.
Array offsets_table(const std::string& name, const std::vector<std::uint32_t>& offsets,
                    const std::vector<std::size_t>& shape) {
  const std::uint32_t largest = offsets.empty() ? 0 : std::ranges::max(offsets);
  if (largest <= UINT8_MAX) return array_of(name, std::vector<std::uint8_t>(offsets.begin(), offsets.end()), shape);
  if (largest <= UINT16_MAX) return array_of(name, std::vector<std::uint16_t>(offsets.begin(), offsets.end()), shape);
  return array_of(name, offsets, shape);
}

Array waterfall_offsets(const std::string& name, const History& history, std::size_t from,
                        Extremes HistoryRow::* field) {
  const std::size_t rows = history.rows.size() - from;
  const std::size_t columns = history.axis.data.size() / sizeof(double);
  std::vector<std::uint32_t> offsets(rows * columns);
  for (std::size_t index = 0; index < rows; ++index) {
    const auto& row = history.rows[from + index];
    if (row) std::ranges::copy(((*row).*field).offsets, offsets.data() + index * columns);
  }
  return offsets_table(name, offsets, {rows, columns});
}

Array trend_offsets(const std::string& name, const History& history, std::size_t from, std::uint64_t Spread::* field) {
  std::vector<std::uint32_t> offsets;
  for (const auto& row : std::span(history.rows).subspan(from)) {
    for (std::size_t trend = 0; trend < history.trends.size(); ++trend) {
      const bool is_filled = row && trend < row->scalars.size() && row->scalars[trend].count > 0;
      offsets.push_back(is_filled ? static_cast<std::uint32_t>(row->scalars[trend].*field - row->frame) : 0);
    }
  }
  return offsets_table(name, offsets, {history.rows.size() - from, history.trends.size()});
}

/// The keys and arrays that say which frames the rows stand for.
nlohmann::json describe_history_rows(const History& history, std::size_t from, std::vector<Array>& arrays) {
  std::vector<double> frames;
  std::vector<double> times;
  for (const auto& row : std::span(history.rows).subspan(from)) {
    frames.push_back(row ? static_cast<double>(row->frame) : absent_number);
    times.push_back(row ? row->time : absent_number);
  }
  arrays.push_back(array_of("frame", frames, {frames.size()}));
  arrays.push_back(array_of("time", times, {times.size()}));
  return {{"series", history.id.series},    {"run", history.id.run},
          {"epoch", history.epoch},         {"from", from},
          {"first", history.first},         {"stride", history.stride},
          {"by_result", history.by_result}, {"counts", history.counts}};
}

}  // namespace

FeedMessage encode_feed_message(const std::string& topic, nlohmann::json header, std::span<const Array> arrays) {
  header["topic"] = topic;
  header["arrays"] = describe_arrays(arrays);
  const std::string text = control::json_text(header);
  const auto length = static_cast<std::uint32_t>(text.size());
  const auto padded = [](std::size_t bytes) { return (bytes + 7) / 8 * 8; };
  std::size_t bytes = padded(sizeof length + length);
  for (const Array& array : arrays) bytes += padded(array.data.size());

  std::string message;
  message.reserve(bytes);
  message.append(reinterpret_cast<const char*>(&length), sizeof length).append(text);
  for (const Array& array : arrays) {
    message.resize(padded(message.size()));
    message.append(as_text(array.data.bytes()));
  }
  message.resize(bytes);
  return std::make_shared<const std::string>(std::move(message));
}

FeedMessage encode_overview(const Overview& overview) {
  nlohmann::json header{{"config", overview.config},
                        {"file", or_null(overview.file)},
                        {"wavelength", or_null(overview.wavelength)},
                        {"series", overview.start ? overview_series_json(*overview.start, overview.end) : nullptr},
                        {"doubts", overview.doubts},
                        {"doubted_series", overview.doubted_series},
                        {"warnings", nlohmann::json::array()},
                        {"reductions", nlohmann::json::array()}};
  if (overview.recipe) {
    const Provenance& used = overview.recipe->provenance();
    // The page converts between q and angles with it, which in an energy scan no one wavelength does.
    header["wavelength"] = or_null(used.motion && used.motion->wavelength ? std::nullopt : used.wavelength);
    header["plane"] = detector_plane_json(*overview.recipe);
    // Without the doubts, which are taken from the results: the header may have been completed since the start.
    if (overview.header) header["warnings"] = overview.recipe->warnings(*overview.header, {});
  }
  for (const Overview::Reduction& reduction : overview.reductions) {
    auto trends = nlohmann::json::array();
    for (const Trend& trend : reduction.trends) trends.push_back({{"name", trend.name}, {"unit", trend.unit}});
    header["reductions"].push_back(
        {{"name", reduction.name},
         {"settings", nlohmann::json::parse(reduction.settings_json.empty() ? "{}" : reduction.settings_json)},
         {"dims", reduction.dims},
         {"has_result", reduction.has_result},
         {"trends", trends}});
  }
  return encode_feed_message("overview", std::move(header));
}

FeedMessage encode_newest(const NewestRow& newest) {
  const Patterns& patterns = newest.patterns;
  std::vector<Array> shown = patterns.arrays;
  std::erase_if(shown, [](const Array& array) {
    return array.name == "sum_signal" || array.name == "sum_normalization" || array.name == "sum_variance" ||
           (array.name == "sigma" && array.dims.size() > 2);
  });
  return encode_feed_message("newest/" + patterns.name,
                             {{"name", patterns.name},
                              {"series", patterns.id.series},
                              {"run", patterns.id.run},
                              {"config", patterns.config},
                              {"doubts", patterns.doubts},
                              {"labels", patterns.labels},
                              {"wavelength", or_null(newest.wavelength)}},
                             shown);
}

FeedMessage encode_waterfall(const std::string& name, const History& history, std::size_t from) {
  std::vector<Array> arrays;
  nlohmann::json header = describe_history_rows(history, from, arrays);
  header["bins"] = history.bins;
  arrays.push_back(waterfall_table("intensity", history, from, &HistoryRow::highest));
  if (history.stride > 1) {
    arrays.push_back(waterfall_table("lowest", history, from, &HistoryRow::lowest));
    arrays.push_back(waterfall_offsets("highest_at", history, from, &HistoryRow::highest));
    arrays.push_back(waterfall_offsets("lowest_at", history, from, &HistoryRow::lowest));
  }
  if (from == 0 && !history.axis.data.empty()) arrays.push_back(history.axis);
  return encode_feed_message("waterfall/" + name, std::move(header), arrays);
}

FeedMessage encode_trends(const std::string& name, const History& history, std::size_t from) {
  std::vector<Array> arrays;
  nlohmann::json header = describe_history_rows(history, from, arrays);
  auto& names = header["names"] = nlohmann::json::array();
  for (const Trend& trend : history.trends) names.push_back(trend.name);
  std::vector<double> values;
  for (const auto& row : std::span(history.rows).subspan(from)) {
    for (std::size_t trend = 0; trend < history.trends.size(); ++trend) {
      const Spread spread = row && trend < row->scalars.size() ? row->scalars[trend] : Spread{};
      if (spread.count == 0) {
        values.insert(values.end(), 3, absent_number);
      } else {
        values.insert(values.end(), {spread.minimum, spread.sum / static_cast<double>(spread.count), spread.maximum});
      }
    }
  }
  arrays.push_back(array_of("values", values, {history.rows.size() - from, history.trends.size(), 3}));
  if (history.stride > 1) {
    arrays.push_back(trend_offsets("highest_at", history, from, &Spread::maximum_frame));
    arrays.push_back(trend_offsets("lowest_at", history, from, &Spread::minimum_frame));
  }
  return encode_feed_message("trends/" + name, std::move(header), arrays);
}

FeedMessage encode_progress(const Progress& progress) {
  return encode_feed_message("progress", {{"reached", progress.reached}, {"rate", progress.rate}});
}

FeedMessage encode_refusal(std::string_view reason) { return encode_feed_message("error", {{"error", reason}}); }

}  // namespace ringstream::live
