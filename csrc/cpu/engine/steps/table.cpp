#include "engine/steps/table.h"

#include "math/int8.h"
#include "ops/ops.h"

namespace hybridqa::HYBRIDQA_VARIANT {
namespace {

Index prepared_size(Prepared& prepared) {
  if (prepared.inputs > kDeepestInt8) prepared.products = Products::kPlain;
  return packed_size(as_packed(prepared).cells(), prepared.outputs);
}

void prepare(const Array& array, const Prepared& prepared) {
  const Weight weight = as_weight(array);
  const Packed to = as_packed(prepared);
  if (to.products != Products::kPlain) return pack_in_int8(weight, to);
  pack_columns(weight.values, true, to, {0, to.width});
}

}  // namespace

#define HYBRIDQA_FORWARD(op) op##_forward,
#define HYBRIDQA_ITSELF(name) name,
extern const Steps steps = {prepared_size, prepare,
                            HYBRIDQA_OP_STEPS(HYBRIDQA_FORWARD)
                                HYBRIDQA_OWN_STEPS(HYBRIDQA_ITSELF)};

}  // namespace hybridqa::HYBRIDQA_VARIANT
