#include "runtime/scratch.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <vector>

#include "runtime/usage.h"

namespace hybridqa {
namespace {

// Address space, not memory: only the pages that some call has touched are resident.
#ifdef HYBRIDQA_SANITIZE
constexpr std::size_t kArenaBytes = 0;  // every buffer gets its own red zones
#else
constexpr std::size_t kArenaBytes = std::size_t{64} << 20;
#endif

struct Arena {
  Block block;
  std::size_t used = 0, taken = 0;  // in the block, and in all
  std::vector<Block> overflows;
};

thread_local Arena arena;

}  // namespace

thread_local Usage usage;

void Free::operator()(char* data) const { std::free(data); }

Block allocate(std::size_t bytes) {
  void* data = nullptr;
  if (posix_memalign(&data, bytes >= kHugePage ? kHugePage : kCacheLine, bytes) != 0) {
    throw std::bad_alloc();
  }
  expect_writes(data, bytes);
#ifdef HYBRIDQA_SANITIZE
  std::memset(data, 0xff, bytes);  // NaN, so that a read before a write shows in the result
#endif
  return Block(static_cast<char*>(data));
}

Scratch::Scratch()
    : used_before_(arena.used),
      taken_before_(arena.taken),
      overflows_before_(arena.overflows.size()) {}

Scratch::~Scratch() {
  arena.used = used_before_;
  arena.taken = taken_before_;
  arena.overflows.resize(overflows_before_);
}

void* Scratch::take(std::size_t bytes) {
  usage.scratch_bytes = std::max(usage.scratch_bytes, arena.taken += bytes);
  if (bytes >= kArenaBytes - arena.used) {
    return arena.overflows.emplace_back(allocate(bytes)).get();
  }
  if (!arena.block) arena.block = allocate(kArenaBytes);
  char* data = arena.block.get() + arena.used;
  arena.used += (bytes + kCacheLine - 1) / kCacheLine * kCacheLine;
  return data;
}

void expect_writes([[maybe_unused]] void* data, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  if (bytes < kHugePage) return;
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(data) % sysconf(_SC_PAGESIZE);
  madvise(static_cast<char*>(data) - lead, lead + bytes, MADV_HUGEPAGE);  // only advice: may fail
#endif
}

}  // namespace hybridqa
