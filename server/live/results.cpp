#include "server/live/results.hpp"

#include "products/rows.hpp"

namespace ringstream::live {

Overview::Reduction Overview::Reduction::of(std::string name, std::string settings_json, const Patterns& rows,
                                            const History* history) {
  Reduction described{
      .name = std::move(name), .settings_json = std::move(settings_json), .has_result = history != nullptr};
  if (const Array* const intensity = find_array(rows, "intensity"); intensity != nullptr && intensity->per_frame()) {
    described.dims.assign(intensity->dims.begin() + 1, intensity->dims.end());
  }
  if (history != nullptr) described.trends = history->trends;
  return described;
}

std::optional<NewestRow> Results::row(const std::string& name, const std::string& run, std::uint64_t frame) const {
  std::optional<NewestRow> found;
  std::size_t count = 0;
  read_rows(name, {run, frame, frame}, [&](const NewestRow& rows) {
    count += row_count(rows.patterns);
    found = rows;
  });
  // The sums by a value span each other's frames, so none of them is that frame's.
  return count == 1 ? found : std::nullopt;
}

void PixelSearch::offer(const RunId& id, std::uint64_t frame, const std::array<double, 2>& position) {
  double distance = 0;
  for (std::size_t motor = 0; motor < position.size(); ++motor) {
    const bool is_within = position[motor] >= pixel_.low[motor] && position[motor] <= pixel_.high[motor];
    if (!is_within) return;
    const double width = pixel_.high[motor] - pixel_.low[motor];
    const double offset = width > 0 ? (position[motor] - pixel_.centre[motor]) / width : 0;
    distance += offset * offset;
  }
  const std::uint64_t among = found_ ? found_->among + 1 : 1;
  if (!found_ || distance <= nearest_) {
    found_ = {.id = id, .frame = frame};
    nearest_ = distance;
  }
  found_->among = among;
}

}  // namespace ringstream::live
