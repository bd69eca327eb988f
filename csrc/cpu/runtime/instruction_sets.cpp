#include "runtime/instruction_sets.h"

#include <stdexcept>

#ifdef HYBRIDQA_X86_SETS
#include <cpuid.h>
#endif

namespace hybridqa {

const std::vector<std::string>& usable_instruction_sets() {
  static const std::vector<std::string> usable = [] {
    std::vector<std::string> sets{"portable"};
#ifdef HYBRIDQA_X86_SETS
    // These also check that the operating system saves the wide registers.
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
      sets.push_back("avx2");
      if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw")) {
        sets.push_back("avx512");
      }
    }
#endif
    return sets;
  }();
  return usable;
}

std::size_t place_of(const std::string& instruction_set) {
  const auto& usable = usable_instruction_sets();
  for (std::size_t place = 0; place < usable.size(); ++place) {
    if (usable[place] == instruction_set) return place;
  }
  throw std::invalid_argument("this CPU cannot run the instruction set " + instruction_set);
}

bool has_extension([[maybe_unused]] const std::string& name) {
#ifdef HYBRIDQA_X86_SETS
  static const auto found = [] {
    struct {
      bool vnni = false, bf16 = false;
    } has;
    if (usable_instruction_sets().back() != "avx512") return has;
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
