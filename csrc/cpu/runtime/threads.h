// Parallel regions. Denormals are flushed to zero inside them, and the mode is restored afterwards.
// Their bodies must not throw, so they allocate nothing.

#pragma once

#include "runtime/call.h"

namespace hybridqa {

// Until it is destroyed, and on this thread.
class FlushingDenormals {
 public:
  FlushingDenormals();
  ~FlushingDenormals();

 private:
  std::uint64_t mode_;
};

// Threads that work on the same data in step.
struct Crew {
  int member, size;
};

using TaskBody = void (*)(const void* closure, Index task, int worker) noexcept;
using CrewBody = void (*)(const void* closure, Crew crew) noexcept;

// The body to pass beside a pointer to a `Closure`. Its arguments are deduced from the body's type.
template <class Closure, class... Arguments>
void call_closure(const void* closure, Arguments... arguments) noexcept {
  (*static_cast<const Closure*>(closure))(arguments...);
}

// Runs each task once, handing them out in order. `worker` is below both `threads` and `tasks`.
// Which worker gets a task varies, so a sum must be kept by task, never by worker.
void run_tasks(int threads, Index tasks, TaskBody body, const void* closure);

// Runs the body once on each of at most `threads` threads.
void run_crew(int threads, CrewBody body, const void* closure);

void wait_for(Crew crew);

}  // namespace hybridqa
