#pragma once

#include "sources/series/known_series.hpp"

namespace ringstream::tracking {

/// What is to be done when a wait runs out.
struct Step {
  enum class Kind : std::uint8_t { discard, skip_gap, close, open, dismiss_suspects, rejoin };

  /// `Time::min()` if nothing is waited for.
  Time due;
  Kind kind = Kind::discard;
  KnownSeries::List::const_iterator series;
};

/// The earliest step, if any.
///
/// On one link a start or an end takes effect at once. Several links let messages overtake each other, so there a
/// series waits briefly for its start, for its last frames, and for the series before it. No such wait runs out while
/// earlier series still come, since one link may have a long backlog.
///
/// `suspects_due` is `RestartWatch`'s deadline. A lone end is one of a series that holds no image.
std::optional<Step> next_step(const KnownSeries& known, std::optional<Time> suspects_due,
                              bool spares_lone_ends = false);

}  // namespace ringstream::tracking
