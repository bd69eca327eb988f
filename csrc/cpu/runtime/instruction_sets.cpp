#include "runtime/instruction_sets.h"

#ifdef HYBRIDQA_X86_SETS
#include <cpuid.h>
#endif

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

bool has_extension([[maybe_unused]] const std::string& name) {
#ifdef HYBRIDQA_X86_SETS
  static const auto found = [] {
    struct {
      bool vnni = false, bf16 = false;
    } has;
    if (usable_instruction_sets().back().name != std::string("avx512")) return has;
    unsigned subleaves, a, b, c, d;
    __cpuid_count(7, 0, subleaves, b, c, d);
    has.vnni = c >> 11 & 1;
    __cpuid_count(7, 1, a, b, c, d);
    has.bf16 = subleaves >= 1 && a >> 5 & 1;
    return has;
  }();
  if (name == "avx512_vnni") return found.vnni;
  if (name == "avx512_bf16") return found.bf16;
#endif
  return false;
}

}  // namespace hybridqa
