#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <stop_token>
#include <vector>

#include "pipeline/sink.hpp"
#include "sources/folder/record.hpp"

namespace ringstream::folder {

/// The last sink. It writes a frame into the record once the sinks before it have its results safe.
class Receipts final : public Sink {
 public:
  /// On their way at once.
  static constexpr std::size_t most_frames = 1024;

  /// A frame on its way through the pipeline.
  struct Ticket {
    std::uint64_t frame = 0;
    std::size_t bytes = 0;
    RecordLine line;
    /// Whether the source itself has lost it, and has said why.
    bool is_lost = false;
    /// Otherwise it is tried again after a restart.
    bool is_final = true;
  };

  /// The other sinks must outlive every call of this one.
  Receipts(std::shared_ptr<Record> record, std::vector<Sink*> others)
      : record_(std::move(record)), others_(std::move(others)) {}

  /// For each frame, in order, before it is submitted or lost.
  void expect(Ticket ticket);
  /// Files wait better on the disk than in memory, where a stop would find more than it can reduce.
  void wait_for_room(const std::stop_token& stop);

  void begin(const SeriesStart& start) override;
  void use_recipe(const std::shared_ptr<const Recipe>& recipe, std::uint64_t config) override;
  /// It must follow every sink that it asks what is kept.
  bool defers(std::span<const FrameInfo> /*frames*/, std::span<const Patterns> /*patterns*/) override { return true; }
  void add(std::span<const FrameInfo> frames, std::span<const Patterns> patterns) override;
  void add_later(const Patterns& patterns) override;
  void lose(const LostFrame& frame) override;
  void end(SeriesEnd& end) override;

 private:
  void arrive(std::size_t frames);
  /// Of the frames that have arrived, those whose numbers are below `end`.
  void record_below(std::uint64_t end);
  void record_what_all_products_have();

  const std::shared_ptr<Record> record_;
  const std::vector<Sink*> others_;

  std::mutex mutex_;
  std::condition_variable_any has_room_;
  std::deque<Ticket> on_the_way_;
  std::size_t bytes_on_the_way_ = 0;

  // Only the sink's calls use these.
  std::deque<Ticket> arrived_;
  /// For each product whose rows follow their frames: the number behind that of its last row.
  std::map<std::string, std::uint64_t> later_products_;
  std::uint64_t config_ = 0;
  log::Throttle retry_log_;
};

}  // namespace ringstream::folder
