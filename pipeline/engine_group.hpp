#pragma once

#include <memory>
#include <vector>

#include "reduce/engine/engine.hpp"

namespace ringstream {

/// Engines of one kind as one. Each new worker belongs to the member that has the fewest, so batches go to whichever
/// member has a worker free. Device memory from one worker is of no use to another, which may be on another card.
std::shared_ptr<Engine> group_engines(std::vector<std::shared_ptr<Engine>> members);

/// For work that keeps its arrays on one card: a group's first member, or else the engine itself.
std::shared_ptr<Engine> single_engine(const std::shared_ptr<Engine>& engine);

}  // namespace ringstream
