// Matrix products on one register tile. The right operand is packed into panels three vectors
// wide; the left is read where it lies. An element's value does not depend on how rows or columns
// are shared out.

#pragma once

#include "math/views.h"

namespace hybridqa::HYBRIDQA_VARIANT {

constexpr Index kPanelVectors = 3;
constexpr Index kPanel = kPanelVectors * kLanes;

// A [depth, width] right operand, panel after panel. The last is padded with zeros to whole
// vectors.
struct Packed {
  Real* data;
  Index depth, width;
  Products products = Products::kPlain;

  bool in_integers() const { return products == Products::kInt8 || products == Products::kInt7; }
  Index cells() const {
    if (in_integers()) return ceil_div(depth, 4) + 2;
    return products == Products::kPlain ? depth : ceil_div(depth, 2);
  }
  Matrix panel(Index first) const {
    return {data + first * cells(), round_up(min(kPanel, width - first), kLanes)};
  }
};

inline Packed as_packed(const Prepared& x) {
  return {static_cast<Real*>(x.data), x.inputs, x.outputs, x.products};
}

inline Index packed_size(Index depth, Index width) { return depth * round_up(width, kLanes); }

// Packs a [depth, width] matrix, or the transpose of a [width, depth] one, into `memory`.
Packed pack(Matrix from, Index depth, Index width, Real* memory);
Packed pack_transposed(Matrix from, Index depth, Index width, Real* memory);

// Either of those, for some panels.
void pack_columns(Matrix from, bool transposed, Packed to, Range columns);

// The operands of x · Wᵀ and of grad · W, in the weight's kind of products. One that is prepared
// is not packed again.
Packed pack_for_forward(Scratch& scratch, Weight weight, int threads);
Packed pack_for_backward(Scratch& scratch, Weight weight, int threads);

// Writes `columns` rows of one vector each: the transpose of at most kLanes rows, padded with
// zeros.
void transpose_strip(Matrix from, Index rows, Index columns, Matrix to);

constexpr Matrix kNothing{nullptr, 0};

inline Matrix in_every_row(Weight vector) { return {vector.values.data, 0}; }

// out = left · right + addend, which may be `out` itself. `columns` begins on a panel's edge.
void multiply(Matrix left, Index rows, Packed right, Matrix out, Matrix addend, Range columns);

inline void multiply(Matrix left, Index rows, Packed right, Matrix out, Matrix addend = kNothing) {
  multiply(left, rows, right, out, addend, {0, right.width});
}

// total[:outputs, columns] += leftᵀ · right[:, columns], over at most kChunkRows rows of each.
void add_outer(Matrix left, Matrix right, Index rows, Matrix total, Index outputs, Range columns);

// The same for a weight's gradient, in its kind of products.
void add_outer(Matrix left, Matrix right, Index rows, Weight total, Range columns);

// out = Σ_j weights_j · values_j, with the values where they lie: for a single row of weights.
void pool(const Real* weights, Matrix values, Index count, Index width, Real* out);

// The same, a few values after another, as values beyond the cache are best read.
void pool_by_rows(const Real* weights, Matrix values, Index count, Index width, Real* out);

// Fills `weights_grad`, and adds to `values_grad`.
void pool_backward(const Real* weights, Matrix values, Index count, Index width,
                   const Real* out_grad, Real* weights_grad, Matrix values_grad);

// total[columns] += the sum of the rows.
void add_rows(Matrix from, Index rows, Real* total, Range columns);

}  // namespace hybridqa::HYBRIDQA_VARIANT
