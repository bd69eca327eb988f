// The pointer network's look at a passage, for its own op and for the engine.

#pragma once

#include "math/dropout.h"

namespace hybridqa::HYBRIDQA_VARIANT {

struct Pointing {
  Joined passage;
  Batch batch;
  Weight w_passage, v;
  Matrix query;  // a row for each example, like `start` and `pooled`
  Sequences keys;
  Matrix start, pooled;
};

// v · tanh(key + query)
Real pointer_score(const Real* key, const Real* query, Weight v);

// Fills the real words of `keys` and `start`, and `pooled`.
void pointer_forward(const Pointing& op, int threads);

}  // namespace hybridqa::HYBRIDQA_VARIANT
