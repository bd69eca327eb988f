// A product with one weight, over a batch's real words. Padding is left untouched.

#pragma once

#include "math/dropout.h"

namespace hybridqa::HYBRIDQA_VARIANT {

void linear_forward(const Joined& x, Batch batch, Weight weight, Sequences out, int threads,
                    Weight bias = {});

// Adds to `x_grad`, and fills `weight_grad`.
void linear_backward(Sequences x, Batch batch, Weight weight, Sequences out_grad, Sequences x_grad,
                     Weight weight_grad, int threads);

// Fills both.
void linear_backward(const Joined& x, Batch batch, Weight weight, Sequences out_grad,
                     const Joined& x_grad, Weight weight_grad, int threads);

}  // namespace hybridqa::HYBRIDQA_VARIANT
