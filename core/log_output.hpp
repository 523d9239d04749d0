#pragma once

namespace ringstream::log {

/// From now on, lines are counted and left out while standard error takes none. For a process that must not stop
/// because its terminal is paused or the reader of its pipe hangs.
void never_wait_for_reader();

}  // namespace ringstream::log
