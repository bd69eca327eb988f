// Products in 8-bit integers, for weights that are packed once. A cell holds four numbers.
//
// Each column of the right operand and each row of the left has a scale of its own, so a row's
// result does not depend on the other rows. The left is stored with 128 added, as the instructions
// want it unsigned. Without VNNI two products must add up in 16 bits, so weights keep 7.

#pragma once

#include "math/matmul.h"

namespace hybridqa::HYBRIDQA_VARIANT {

#if !HYBRIDQA_DOUBLE

constexpr Index kDeepestInt8 = 4096;

// The operand of x · Wᵀ. After its cells a panel has a row of sums and a row of scales.
void pack_in_int8(Weight weight, Packed to);

// As `multiply`.
void multiply_in_int8(Matrix left, Index rows, Packed right, Matrix out, Matrix addend,
                      Range columns);

#endif

}  // namespace hybridqa::HYBRIDQA_VARIANT
