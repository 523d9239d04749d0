#pragma once

#include "transport/source_socket.hpp"

namespace ringstream {

inline constexpr const char* no_gap_notice =
    "The stream never paused, so the source may have discarded frames that were on their way. ";

/// Leaves a source for good, and gives `take` all that it has sent until then.
///
/// A sender discards what it has queued for a connection that ends, and for a millisecond goes on dealing to it. So
/// this waits for a gap between two messages: five seconds at most, and not once `hurry` says so. False if none came.
bool leave_in_a_gap(SourceSocket& socket, const std::function<void(SourceMessage)>& take,
                    const std::function<bool()>& hurry);

}  // namespace ringstream
