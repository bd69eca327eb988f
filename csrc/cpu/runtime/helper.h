// A second thread for errands of a microsecond or two, which are too short for a barrier. An errand
// that the helper has not begun is taken back, so none waits for the helper to wake or to get a
// core.

#pragma once

namespace hybridqa {

struct Helper;

using HelpedBody = void (*)(const void* closure, Helper* helper) noexcept;
using ErrandBody = void (*)(const void* closure) noexcept;

// Calls `body` once, with a helper if `threads` has one to spare and else with null.
void run_helped(int threads, HelpedBody body, const void* closure);

// One errand at a time: each offer is settled before the next.
void offer(Helper& helper, ErrandBody body, const void* closure);

// Returns when the errand is done, by whichever thread.
void settle(Helper& helper);

}  // namespace hybridqa
