// What a PandABox sends from its data port.

#include <algorithm>
#include <bit>

#include "core/errors.hpp"
#include "protocol/text.hpp"
#include "sources/values/capture_queue.hpp"
#include "tests/fuzz/target.hpp"

namespace ringstream::fuzz {
namespace {

struct PandaReading {
  bool accepted = false;
  /// As bits, since NaN differs from itself.
  std::vector<std::uint64_t> numbers;
};

/// Each block is followed by a few frames, so that the queue is tried in every state.
PandaReading read_in_pieces(std::string_view bytes, std::size_t piece, bool runs_on) {
  PandaReading reading;
  CaptureQueue queue({.runs_on = runs_on, .lead = std::chrono::seconds(2), .wait = std::chrono::seconds(1)});
  CaptureQueue::Time now;
  std::size_t width = 0;
  std::uint64_t frame = 0;
  const auto found = [&](const panda::Event& event) {
    queue.add(event, now += std::chrono::milliseconds(300));
    if (const auto* header = std::get_if<panda::Header>(&event)) {
      width = header->names.size();
      require(width > 0 && std::ranges::all_of(header->names, is_value_name));
    } else if (const auto* captures = std::get_if<panda::Captures>(&event)) {
      require(!captures->numbers.empty() && captures->numbers.size() % width == 0);
      for (const double number : captures->numbers) reading.numbers.push_back(std::bit_cast<std::uint64_t>(number));
      queue.note_frame({frame, 1e-3 * static_cast<double>(frame), 0}, now);
      frame += 2;
      for (const ValueMessage& message : queue.take(frame, now)) require(message.frame < frame);
    } else if (std::holds_alternative<panda::End>(event)) {
      reading.accepted = true;
      queue.end(false, now);
      frame = 0;
    }
  };
  try {
    panda::Stream stream;
    for (std::size_t at = 0; at < bytes.size(); at += piece) stream.read(bytes.substr(at, piece), found);
  } catch (const InputError&) {
    reading.accepted = false;
  }
  return reading;
}

bool run_panda(Bytes input) {
  const PandaReading whole = read_in_pieces(as_text(input), input.size(), false);
  const PandaReading cut = read_in_pieces(as_text(input), 7, true);
  require(whole.accepted == cut.accepted && whole.numbers == cut.numbers && whole.numbers.size() <= input.size());
  return whole.accepted;
}

std::string panda_arming(std::string_view process, std::size_t bytes, std::string_view fields) {
  const std::string block = "BIN " + little_endian(8 + 2 * bytes, 4) + std::string(2 * bytes, '\1');
  return fmt::format(R"(<header><data missed="0" process="{}" format="Framed" sample_bytes="{}"/><fields>{}</fields>)"
                     "</header>\n\n{}{}END 4 Ok\n",
                     process, bytes, fields, block, block);
}

std::vector<std::string> panda_seeds() {
  const std::string scaled = panda_arming(
      "Scaled", 12, R"(<field name="B" type="uint32" capture="Value"/><field name="C" type="double" capture="Mean"/>)");
  const std::string raw = panda_arming("Raw", 28,
                                       R"(<field name="A" type="int32" capture="Min" scale="2" offset="1" units="mm"/>)"
                                       R"(<field name="A" type="int64" capture="Mean"/>)"
                                       R"(<field name="A" type="int96" capture="StdDev"/>)");
  return {"OK\n" + scaled + scaled, "OK\n" + raw};
}

}  // namespace

std::vector<Target> panda_targets() { return {{"panda", run_panda, panda_seeds}}; }

}  // namespace ringstream::fuzz
