// The bidirectional GRU, for its own op and as self-matching's cell.

#pragma once

#include "kernels/gru_cell.h"

namespace hybridqa::HYBRIDQA_VARIANT {

struct BiGru {
  Sequences x;
  Batch batch;
  const Array* weights;  // four for each direction
  Sequences out, saved;
};

void bigru_forward(const BiGru& op, bool save, int threads);

// Each direction writes its own gradient of x, at the real words. The caller adds the two.
void bigru_backward(const BiGru& op, Sequences out_grad, const Sequences (&x_grads)[2],
                    const Array* weight_grads, int threads);

}  // namespace hybridqa::HYBRIDQA_VARIANT
