// The instruction sets that were compiled in, and which of them this CPU can run.

#pragma once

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

}  // namespace hybridqa
