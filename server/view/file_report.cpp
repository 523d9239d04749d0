#include "server/view/file_report.hpp"

#include "storage/results/written_rows.hpp"

namespace ringstream::view {

void FrameTally::count(const ResultEntry& entry, LineRange lines) {
  constexpr std::size_t rows_at_a_time = std::size_t{1} << 20U;
  constexpr std::size_t most_stretches = 8;
  const SavedSeries& last = entry.series.at(lines.last);
  for (RowRange rest{next_row_, last.first_row + last.rows}; rest.size() > 0;) {
    const RowRange rows = rest.take(rows_at_a_time);
    for (const nexus::FrameStatus status : saved_statuses(entry, rows.first, rows.size())) {
      const std::uint64_t row = next_row_++;
      ++counts_[static_cast<std::size_t>(status)];
      if (status == nexus::FrameStatus::reduced) {
        last_reduced_row_ = row;
      } else if (!lost_.empty() && lost_.back().end == row) {
        ++lost_.back().end;
      } else if (lost_.size() < most_stretches) {
        lost_.push_back({row, row + 1});
      } else {
        has_more_lost_ = true;
      }
    }
  }
}

std::map<std::string, std::uint64_t> FrameTally::losses() const {
  static constexpr std::array causes{"reduced",        "missing",    "rejected", "dropped",
                                     "before joining", "never came", "not saved"};
  std::map<std::string, std::uint64_t> losses;
  for (std::size_t status = 1; status < counts_.size(); ++status) {
    if (counts_[status] > 0) losses[causes.at(status)] = counts_[status];
  }
  return losses;
}

std::string FrameTally::lost_numbers(std::uint64_t offset) const {
  std::string text;
  for (const RowRange& rows : lost_) {
    text += fmt::format("{}{}", text.empty() ? "" : ", ", rows.first + offset);
    if (rows.size() > 1) text += fmt::format(" to {}", rows.end - 1 + offset);
  }
  return has_more_lost_ ? text + " and more" : text;
}

std::vector<std::string> troubles_of_series(const ResultEntry& entry, LineRange lines) {
  constexpr std::size_t most_sentences = 6;
  std::vector<std::string> troubles;
  std::size_t untold = 0;
  for (std::size_t index = lines.last + 1; index-- > lines.first;) {
    const SavedSeries& line = entry.series[index];
    const std::uint64_t number = line.start.id.series;
    std::vector<std::string> own;
    if (index != lines.last) {
      for (const auto& doubt : line.doubts)
        own.push_back(fmt::format("Series {} is in doubt: {}", number, doubt.second));
    }
    if (line.end && line.end->error) own.push_back(fmt::format("Series {}: {}", number, *line.end->error));
    if (line.end && line.end->uncorrected > 0) {
      own.push_back(fmt::format("Series {}: {} frames are NaN for want of an operator's correction", number,
                                line.end->uncorrected));
    }
    // A series of no announced length is never complete, and is short of frames only if its end did not come.
    const bool is_short = line.end && !line.end->complete && (line.start.expected || line.end->reason != "end");
    // Frames that were announced and never came have no rows if they are very many.
    if (is_short && !line.end->error && line.end->counts.reduced >= line.rows) {
      own.push_back(fmt::format("Series {} is incomplete: {} frames were reduced", number, line.end->counts.reduced));
    }
    if (troubles.size() < most_sentences) {
      troubles.insert(troubles.end(), own.begin(), own.end());
    } else if (!own.empty()) {
      ++untold;
    }
  }
  if (untold > 0) troubles.push_back(fmt::format("{} earlier series are in doubt or incomplete too", untold));
  return troubles;
}

}  // namespace ringstream::view
