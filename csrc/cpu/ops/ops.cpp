#include "ops/ops.h"

namespace hybridqa {

#define HYBRIDQA_PASSES(op) {HYBRIDQA_VARIANT::op##_forward, HYBRIDQA_VARIANT::op##_backward},
#define HYBRIDQA_PASS(name) {HYBRIDQA_VARIANT::name, nullptr},
extern const Kernels HYBRIDQA_TABLE = {HYBRIDQA_OPS(HYBRIDQA_PASSES)
                                           HYBRIDQA_ROUTINES(HYBRIDQA_PASS)};

}  // namespace hybridqa
