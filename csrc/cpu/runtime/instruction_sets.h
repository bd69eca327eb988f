// The instruction sets that were compiled in, and which of them this CPU can run.

#pragma once

#include <string>
#include <vector>

#include "runtime/call.h"

namespace hybridqa {

struct InstructionSet {
  const char* name;
  const Kernels* float32;
  const Kernels* float64;
};

// Slowest first.
const std::vector<InstructionSet>& usable_instruction_sets();

// Whether the avx512 set is usable, and this CPU adds "avx512_bf16" or "avx512_vnni" to it.
bool has_extension(const std::string& name);

}  // namespace hybridqa
