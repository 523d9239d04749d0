#pragma once

#include "http/instruments.hpp"
#include "pipeline/sink.hpp"

namespace ringstream {

/// Counts what fits, strains, lattices and Guinier fits were asked for, and how much of it they could not find.
/// Several may share a registry.
class AnswerCounter final : public Sink {
 public:
  explicit AnswerCounter(prometheus::Registry& registry);

  void add(std::span<const FrameInfo> frames, std::span<const Patterns> patterns) override;

 private:
  prometheus::Family<prometheus::Counter>& tried_;
  prometheus::Family<prometheus::Counter>& failed_;
};

}  // namespace ringstream
