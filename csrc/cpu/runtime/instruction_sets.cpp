#include "runtime/instruction_sets.h"

namespace hybridqa {

extern const Kernels portable_float_kernels, portable_double_kernels;
extern const Kernels avx2_float_kernels, avx2_double_kernels;
extern const Kernels avx512_float_kernels, avx512_double_kernels;

const std::vector<InstructionSet>& usable_instruction_sets() {
  static const std::vector<InstructionSet> usable = [] {
    std::vector<InstructionSet> sets{
        {"portable", &portable_float_kernels, &portable_double_kernels}};
#ifdef HYBRIDQA_X86_SETS
    // These also check that the operating system saves the wide registers.
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
      sets.push_back({"avx2", &avx2_float_kernels, &avx2_double_kernels});
      if (__builtin_cpu_supports("avx512f")) {
        sets.push_back({"avx512", &avx512_float_kernels, &avx512_double_kernels});
      }
    }
#endif
    return sets;
  }();
  return usable;
}

}  // namespace hybridqa
