#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "protocol/published.hpp"
#include "reduce/recipe/recipe.hpp"

namespace ringstream {

/// A frame that arrived and was not reduced.
struct LostFrame {
  enum class Kind : std::uint8_t { rejected, dropped };

  std::uint64_t number = 0;
  Kind kind = Kind::rejected;
  /// One of a fixed set of words, fit for a metric's label.
  std::string_view reason;
  /// Its times and the values that it carried, as far as its source knows them.
  std::optional<FrameInfo> info;
};

/// The last frame of a batch, in the first plan's channel. It can be kept without copying the chunk.
struct NewestFrame {
  RunId id;
  std::uint64_t number = 0;
  std::shared_ptr<const Recipe> recipe;
  /// Of one chunk, which `storage` keeps alive.
  Batch batch;
  std::vector<Buffer> storage;
};

/// Receives a pipeline's results: one call at a time, though not always on one thread. Frames come in order, as do
/// the rows of each product, and all of a series comes between its `begin` and `end`. One that throws is logged, and
/// named in `SeriesEnd::error`; the others go on.
class Sink {
 public:
  virtual ~Sink() = default;

  virtual void begin(const SeriesStart& /*start*/) {}
  /// In its place, for a series whose frames will all be dropped because time is up. It must be quick.
  virtual void begin_overdue(const SeriesStart& start) { begin(start); }
  /// Before the first patterns of a series, and again if its settings change.
  virtual void use_recipe(const std::shared_ptr<const Recipe>& /*recipe*/, std::uint64_t /*config*/) {}
  /// Precedes each `add` and `add_later`, and its arguments stay valid until that returns. The sinks that answer true
  /// are called after all others, so that their work does not delay publishing.
  virtual bool defers(std::span<const FrameInfo> /*frames*/, std::span<const Patterns> /*patterns*/) { return false; }
  /// `frames` are those just reduced; there are none with the last sums of a series. Arrays may share an engine's
  /// pooled memory: copy what is kept for long.
  virtual void add(std::span<const FrameInfo> /*frames*/, std::span<const Patterns> /*patterns*/) {}
  /// Rows of a product whose steps run apart, such as a peak or a sum. Their frames have been added before.
  virtual void add_later(const Patterns& patterns) { add({}, {&patterns, 1}); }
  /// Just before `add`: the detector's sums for merged reductions, which are not among its results.
  virtual void add_shares(std::span<const FrameInfo> /*frames*/, std::span<const Patterns> /*shares*/) {}
  virtual void lose(const LostFrame& /*frame*/) {}
  /// The times and values of frames that were lost or are missing: some time after `lose`, and before `end`.
  virtual void describe_lost(std::span<const FrameInfo> /*frames*/) {}
  /// Sinks are called in order, and each may add to what the later ones see: the saved file, for one.
  virtual void end(SeriesEnd& /*end*/) {}
  /// Calls `kept`, on any thread, once what it has had of this series would outlast a kill of the process. It never
  /// does if some of that is lost.
  virtual void when_kept(const std::function<void()>& kept) { kept(); }

  /// Unlike the others, this is called beside any of them, before each batch is reduced. No other batch starts
  /// meanwhile, so it must neither wait nor throw.
  virtual void preview(const NewestFrame& /*frame*/) {}
};

}  // namespace ringstream
