// Operators as steps of the products' graph.

#include "pipeline/operators/operators.hpp"

#include <algorithm>
#include <numeric>

#include "pipeline/rows.hpp"

namespace ringstream {
namespace {

/// An operator can make a plausible number of NaN: the place of the greatest value, for one.
void blank_uncorrected_rows(std::span<const std::uint8_t> uncorrected, std::vector<Array>& arrays) {
  if (std::ranges::count(uncorrected, 1) == 0) return;
  for (Array& array : arrays) {
    if (!array.per_frame()) continue;
    array.data = Buffer::copy_of(Bytes(array.data.bytes()));
    visit_type(array.type, [&]<typename T>(T) {
      const std::size_t width = array.data.as<T>().size() / uncorrected.size();
      for (std::size_t row = 0; row < uncorrected.size(); ++row) {
        if (uncorrected[row] != 0) std::ranges::fill(array.data.as<T>().subspan(row * width, width), blank_value<T>());
      }
    });
  }
}

/// Later operators read `output`, which may be on the card.
void set_operator_output(std::vector<Array> output, std::vector<Array> published, Rows& rows) {
  rows.working = std::move(output);
  rows.results = std::move(published);
  const auto radial = std::ranges::find(rows.results, "radial", &Array::name);
  if (radial != rows.results.end()) rows.unit = radial->unit;
}

/// What an operator is given of a product. It is told the first three stamps apart from the arrays.
std::vector<Array> arrays_for_operator(const Rows& rows) {
  std::vector<Array> arrays = rows.axes;
  arrays.insert(arrays.end(), rows.results.begin(), rows.results.end());
  arrays.insert(arrays.end(), rows.stamps.begin() + 3, rows.stamps.end());
  std::ranges::copy_if(rows.notes, std::back_inserter(arrays),
                       [](const Array& note) { return note.name != uncorrected_array; });
  return arrays;
}

class OperatorStep final : public Step {
 public:
  /// `blank` has what all jobs of the series share.
  OperatorStep(const Operators& operators, std::size_t index, bool reads_operator, OperatorJob blank)
      : operators_(operators), index_(index), reads_operator_(reads_operator), blank_(std::move(blank)) {}

  Rows add(const Rows& input) override {
    // Even without a result the rows go on, so that the operators after this one count them as skipped.
    Rows rows{.stamps = input.stamps};
    if (const Array* flags = input.find(uncorrected_array)) rows.notes.push_back(*flags);
    const std::shared_ptr<const OperatorJob> done = operators_.call(index_, job_for(input), input.size());
    if (!done || done->input.rows.size() != input.size()) return rows;
    set_operator_output(done->output, done->published, rows);
    // A sum that lacks a frame still holds the others.
    const bool of_sums = input.stamps.size() > 3;
    if (!of_sums) blank_uncorrected_rows(rows.values<std::uint8_t>(uncorrected_array), rows.results);
    return rows;
  }

  /// A call costs much the same for one frame as for many, so an operator that is behind catches up.
  [[nodiscard]] std::size_t most_joined_rows(const Rows& first) const override {
    constexpr std::size_t most_bytes_in_a_call = std::size_t{256} << 20U;
    return most_bytes_in_a_call /
           (first.pixels ? first.pixels->batch.format.frame_bytes() : first.held_bytes() / first.size());
  }

 private:
  [[nodiscard]] std::optional<OperatorJob> job_for(const Rows& input) const {
    OperatorJob job = blank_;
    if (input.pixels) {
      job.compressed = *input.pixels;
      job.shape = job.compressed.batch.format.shape;
    } else if ((reads_operator_ ? input.working : input.results).empty()) {
      return std::nullopt;
    } else {
      job.input.arrays = reads_operator_ ? input.working : arrays_for_operator(input);
      job.input.rows.resize(input.size());
      std::iota(job.input.rows.begin(), job.input.rows.end(), std::size_t{0});
    }
    const auto numbers = input.values<std::uint64_t>("frame");
    const auto times = input.values<double>("time");
    const auto exposures = input.values<double>("exposure");
    for (std::size_t row = 0; row < input.size(); ++row)
      job.frames.push_back({numbers[row], times[row], exposures[row]});
    return job;
  }

  const Operators& operators_;
  std::size_t index_;
  bool reads_operator_;
  OperatorJob blank_;
};

}  // namespace

std::shared_ptr<const OperatorJob> Operators::call(std::size_t index, std::optional<OperatorJob> job,
                                                   std::size_t frames) const {
  OperatorQueue& queue = *queues[index];
  if (!job || !queue.accepting()) {
    count(index, OperatorOutcome::skipped, frames, {});
    return nullptr;
  }
  const std::shared_ptr<OperatorQueue::Ticket> ticket = queue.submit(std::move(*job));
  const OperatorOutcome outcome =
      queue.wait(ticket, [&](Seconds timeout) { return must_go_on(queue.spec().name, timeout); });
  count(index, outcome, frames, ticket->took);
  if (outcome != OperatorOutcome::done || ticket->job.output.empty()) return nullptr;
  return {ticket, &ticket->job};
}

void Operators::add_to(Graph& graph, const RunId& id, std::optional<std::uint32_t> saturation) const {
  const auto add_attached = [&graph](std::string name) {
    return graph.add_source([name = std::move(name)](const EngineRows& batch) { return batch.attached.at(name); });
  };
  const std::vector<std::size_t> early = before_engine();
  const NodeId frames = add_attached(std::string(frames_input));
  for (std::size_t index = 0; index < queues.size(); ++index) {
    if (std::ranges::count(early, index) > 0) {
      add_attached(spec(index).name);
    } else {
      const NodeId input = spec(index).input == frames_input ? frames : graph.node_of(spec(index).input);
      const auto make = [this, index, reads_operator = input > frames,
                         blank = OperatorJob{.id = id, .saturation = saturation}](SeriesWarnings& /*warnings*/) {
        return std::make_unique<OperatorStep>(*this, index, reads_operator, blank);
      };
      graph.add_step(input, make, Pace::apart);
    }
    graph.nodes.back().product = spec(index).name;
  }
}

void Operators::attach(const BatchOutcome& outcome, std::size_t first, EngineRows& rows) const {
  const Rows stamped{.stamps = rows.frames().stamps};
  Rows& frames = rows.attached[std::string(frames_input)] = stamped;
  if (outcome.pixels) {
    const auto chunks = std::span(outcome.pixels->batch.chunks).subspan(first, rows.size());
    frames.pixels.emplace(*outcome.pixels).batch.chunks.assign(chunks.begin(), chunks.end());
  }
  for (const std::size_t index : before_engine()) {
    const EarlyOutput& made = outcome.early.at(spec(index).name);
    Rows& own = rows.attached[spec(index).name] = stamped;
    const auto row = static_cast<std::size_t>(std::ranges::lower_bound(made.rows, first) - made.rows.begin());
    const auto part = [&](const std::vector<Array>& arrays) {
      return slice_rows(Patterns{.arrays = arrays}, row, rows.size()).arrays;
    };
    if (row + rows.size() <= made.rows.size()) set_operator_output(part(made.output), part(made.published), own);
    if (!spec(index).integrate) continue;
    const auto applied = [&](std::size_t /*row*/) { return static_cast<std::uint8_t>(outcome.uncorrected == false); };
    own.results.push_back(frame_column("applied", rows.size(), applied));
  }
}

}  // namespace ringstream
