#include "runtime/threads.h"

#include <atomic>

#include "runtime/usage.h"

#ifdef _OPENMP
#include <omp.h>
#endif
#ifdef __SSE2__
#include <xmmintrin.h>
#endif

namespace hybridqa {
namespace {

#if defined(__SSE2__)
constexpr std::uint64_t kFlushBits = 0x8040;  // MXCSR: flush to zero, denormals are zero
std::uint64_t float_mode() { return _mm_getcsr(); }
void set_float_mode(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
constexpr std::uint64_t kFlushBits = 1 << 24;  // FPCR.FZ
std::uint64_t float_mode() {
  std::uint64_t mode;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
constexpr std::uint64_t kFlushBits = 0;
std::uint64_t float_mode() { return 0; }
void set_float_mode(std::uint64_t) {}
#endif

// The mode is set inside the region, because a thread started under it would keep it for good.
template <class Body>
void on_each_thread(int threads, const Body& body) {
  const auto flushing = [&](Crew crew) {
    const FlushingDenormals mode;
    body(crew);
#ifdef __SSE2__
    _mm_sfence();  // nothing else orders the stores that pass the cache by
#endif
  };
  if (threads == 1) return flushing({0, 1});
#ifdef _OPENMP
#pragma omp parallel num_threads(threads)
  flushing({omp_get_thread_num(), omp_get_num_threads()});
#else
  flushing({0, 1});
#endif
}

}  // namespace

FlushingDenormals::FlushingDenormals() : mode_(float_mode()) { set_float_mode(mode_ | kFlushBits); }
FlushingDenormals::~FlushingDenormals() { set_float_mode(mode_); }

void run_tasks(int threads, Index tasks, TaskBody body, const void* closure) {
  std::atomic<Index> taken{0};
  if (threads > 1 && tasks > usage.shared_tasks) usage.shared_tasks = tasks;
  // All threads or one: for a smaller team libgomp ends the spare threads, and torch restarts them.
  on_each_thread(tasks > 1 ? threads : 1, [&](Crew crew) {
    for (Index task = crew.member; task < tasks; task = crew.size + taken++) {
      body(closure, task, crew.member);
    }
  });
}

void run_crew(int threads, CrewBody body, const void* closure) {
  usage.crews += threads > 1;
  on_each_thread(threads, [&](Crew crew) { body(closure, crew); });
}

void wait_for(Crew crew) {
  if (crew.size == 1) return;
#ifdef _OPENMP
#pragma omp barrier
#endif
}

}  // namespace hybridqa
