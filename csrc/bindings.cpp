// The module hybridqa._cpu_kernels. It takes addresses and sizes, so it needs no libtorch, and it
// trusts them: hybridqa/ops checks every argument first.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <map>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "released_gil.h"
#include "runtime/call.h"
#include "runtime/instruction_sets.h"
#include "runtime/scratch.h"
#include "runtime/usage.h"

namespace hybridqa {

#define HYBRIDQA_DECLARE_TABLES(set) extern const Kernels set##_float_kernels, set##_double_kernels;
HYBRIDQA_SETS(HYBRIDQA_DECLARE_TABLES)

namespace {

namespace py = pybind11;

// A name, an address, a shape and strides.
using Tensors =
    std::vector<std::tuple<std::string, std::uintptr_t, std::vector<Index>, std::vector<Index>>>;

struct Named : std::vector<NamedArray> {
  Named(const Tensors& tensors, Products products) {
    for (const auto& [name, address, shape, strides] : tensors) {
      Array array{reinterpret_cast<void*>(address), {1, 1, 1}, {0, 0}, products};
      for (std::size_t from = 0, to = 3 - shape.size(); to < 3; ++from, ++to) {
        array.size[to] = shape[from];
        if (to < 2) array.stride[to] = strides[from];
      }
      push_back({name.c_str(), array});
    }
  }

  explicit Named(const std::vector<std::string>& flags) {
    for (const std::string& name : flags) push_back({name.c_str(), {}});
  }

  operator Arrays() const { return {data(), data() + size(), ""}; }
};

const Op& find_op(const std::string& name, const std::string& instruction_set, int element_size) {
#define HYBRIDQA_ENTRY(op) {#op, &Kernels::op},
  static const std::map<std::string, Op Kernels::*> ops{HYBRIDQA_OPS(HYBRIDQA_ENTRY)
                                                            HYBRIDQA_ROUTINES(HYBRIDQA_ENTRY)};
#define HYBRIDQA_TABLES(set) {&set##_float_kernels, &set##_double_kernels},
  const Kernels* const tables[][2] = {HYBRIDQA_SETS(HYBRIDQA_TABLES)};
  return tables[place_of(instruction_set)][element_size == sizeof(double)]->*ops.at(name);
}

Products products_of(const Arrays& flags, int element_size) {
  if (element_size != sizeof(float)) return Products::kPlain;
  if (flags.find("emulated_bfloat16")) return Products::kEmulatedBfloat16;
  if (!flags.find("bfloat16")) return Products::kPlain;
  if (!has_extension("avx512_bf16")) throw py::value_error("this CPU has no AVX-512 BF16");
  return Products::kBfloat16;
}

void run(const std::string& name, const std::string& instruction_set, int element_size, int threads,
         const Tensors& inputs, const Tensors& results, const Tensors& upstream,
         const Tensors& grads, const std::vector<std::string>& flags, bool save) {
  const Op& op = find_op(name, instruction_set, element_size);
  const Named set(flags);
  const Products products = products_of(set, element_size);
  const Named in(inputs, products), out(results, products);
  const Named above(upstream, products), below(grads, products);
  const bool backward = !grads.empty();
  const ReleasedGil released;
  for (const auto& [_, array] : backward ? below : out) {
    expect_writes(array.data, array.size[0] * array.size[1] * array.size[2] * element_size);
  }
  (backward ? op.backward : op.forward)({in, out, above, below, set, save, threads});
}

std::map<std::string, Index> take_usage() {
  const auto [bytes, tasks, crews, helpers] = std::exchange(usage, {});
  return {
      {"scratch_bytes", bytes}, {"shared_tasks", tasks}, {"crews", crews}, {"helpers", helpers}};
}

}  // namespace

PYBIND11_MODULE(_cpu_kernels, module) {
  module.def("instruction_sets", usable_instruction_sets,
             "Those that this CPU can run, slowest first.");
  module.def("has_extension", has_extension, "By its name in /proc/cpuinfo.");
  module.def("take_usage", take_usage, "What this thread's calls have used since it last asked.");
  module.def("run", run, "Runs an op's forward pass, or its backward pass if given `grads`.");
}

}  // namespace hybridqa
