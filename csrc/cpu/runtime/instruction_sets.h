// The instruction sets that were compiled in, and which of them this CPU can run.

#pragma once

#include <string>
#include <vector>

namespace hybridqa {

// Slowest first. A CPU that can run one can run those before it.
#ifdef HYBRIDQA_X86_SETS
#define HYBRIDQA_SETS(X) X(portable) X(avx2) X(avx512)
#else
#define HYBRIDQA_SETS(X) X(portable)
#endif

const std::vector<std::string>& usable_instruction_sets();

// In HYBRIDQA_SETS. It throws for one that is not usable.
std::size_t place_of(const std::string& instruction_set);

// Whether the avx512 set is usable, and this CPU adds "avx512_bf16" or "avx512_vnni" to it.
bool has_extension(const std::string& name);

}  // namespace hybridqa
