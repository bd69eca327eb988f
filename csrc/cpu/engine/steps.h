// What each instruction set offers the engine.

#pragma once

#include "runtime/call.h"

namespace hybridqa {

// The ops' forward passes, and then the engine's own steps, which are in engine/steps.
#define HYBRIDQA_OP_STEPS(X) \
  X(word_inputs) X(bigru) X(gated_attention_gru) X(self_matching) X(bidaf_attention)
#define HYBRIDQA_OWN_STEPS(X) \
  X(describe_words) X(linear) X(blend) X(prefix) X(dot_attention) X(lstm) X(pointer_network)

using StepFunction = void (*)(const Call&);

struct Steps {
  // Sets `prepared.products` to what suits the weight, and gives the floats that it takes.
  Index (*packed_size)(Prepared& prepared);
  void (*pack)(const Array& weight, const Prepared& prepared);
#define HYBRIDQA_STEP_FIELD(name) StepFunction name;
  HYBRIDQA_OP_STEPS(HYBRIDQA_STEP_FIELD)
  HYBRIDQA_OWN_STEPS(HYBRIDQA_STEP_FIELD)
};

}  // namespace hybridqa
