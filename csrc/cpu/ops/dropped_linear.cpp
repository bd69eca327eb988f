// Dropout and the linear map after it. The dropped input exists only a chunk at a time.
//
// Saved: nothing.

#include "math/linear.h"
#include "math/parallel.h"
#include "ops/ops.h"

namespace hybridqa::HYBRIDQA_VARIANT {

void dropped_linear_forward(const Call& call) {
  const Arrays& in = call.inputs;
  const Batch batch = as_batch(in["first"], in["lengths"]);
  const Sequences out = as_sequences(call.results["out"]);
  linear_forward(as_joined(in, call), batch, as_weight(in["weight"]), out, call.threads);
  clear_padding(out, batch, call.threads);
}

void dropped_linear_backward(const Call& call) {
  const Arrays& in = call.inputs;
  const Batch batch = as_batch(in["first"], in["lengths"]);
  const Joined x_grad = as_joined(call.grads, call);
  linear_backward(as_joined(in, call), batch, as_weight(in["weight"]),
                  as_sequences(call.upstream["out"]), x_grad, as_weight(call.grads["weight"]),
                  call.threads);
  clear_padding(x_grad.first, batch, call.threads);
  clear_padding(x_grad.second, batch, call.threads);
}

}  // namespace hybridqa::HYBRIDQA_VARIANT
