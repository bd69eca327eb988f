// Working memory for the length of one call.

#pragma once

#include <cstddef>
#include <memory>

namespace hybridqa {

constexpr std::size_t kCacheLine = 64;
constexpr std::size_t kHugePage = std::size_t{2} << 20;

struct Free {
  void operator()(char* data) const;
};
using Block = std::unique_ptr<char, Free>;

// Aligned to a cache line, and on huge pages if it fills one.
Block allocate(std::size_t bytes);

// Hands out uninitialised, cache-line aligned memory, and takes it back when destroyed. Scratches
// nest like stack frames over an arena that each calling thread keeps, so a call finds its pages
// already mapped. `take` may throw: never use a Scratch inside a parallel region.
class Scratch {
 public:
  Scratch();
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  void* take(std::size_t bytes);

 private:
  std::size_t used_before_, taken_before_, overflows_before_;
};

// Asks for huge pages under a buffer that is about to be filled, which saves most page faults.
void expect_writes(void* data, std::size_t bytes);

}  // namespace hybridqa
