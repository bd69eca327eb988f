// Products whose operands are rounded to bfloat16, and whose sums are float32. A cell holds two
// numbers. They use AVX-512 BF16's `vdpbf16ps`, or an emulation of that one instruction.

#pragma once

#include "math/matmul.h"

namespace hybridqa::HYBRIDQA_VARIANT {

#if !HYBRIDQA_DOUBLE

// Rounds `columns` of `from` into `to`, which has half as many rows of cells.
void pack_in_bfloat16(Packed from, Packed to, Range columns);

// As `multiply` and `add_outer`.
void multiply_in_bfloat16(Matrix left, Index rows, Packed right, Matrix out, Matrix addend,
                          Range columns);
void add_outer_in_bfloat16(Matrix left, Matrix right, Index rows, Weight total, Range columns);

#endif

}  // namespace hybridqa::HYBRIDQA_VARIANT
