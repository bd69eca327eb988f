// The engine's own steps. None has a backward pass, and each leaves padding untouched.

#pragma once

#include "engine/steps.h"
#include "math/views.h"

namespace hybridqa::HYBRIDQA_VARIANT {

#define HYBRIDQA_DECLARE_STEP(name) void name(const Call&);
HYBRIDQA_OWN_STEPS(HYBRIDQA_DECLARE_STEP)

// Calls `body(x, out, words, example)` with each example's rows of the tensors of those names.
template <class Body>
void each_example(const Call& call, const Body& body) {
  const Sequences x = as_sequences(call.inputs["x"]), out = as_sequences(call.results["out"]);
  const Batch batch = as_batch(call.inputs["x"], call.inputs["lengths"]);
  for (Index i = 0; i < batch.examples; ++i) body(x[i], out[i], batch.lengths[i], i);
}

}  // namespace hybridqa::HYBRIDQA_VARIANT
