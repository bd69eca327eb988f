#include "math/matmul.h"

#include "math/bfloat16.h"
#include "math/int8.h"
#include "math/parallel.h"
#include "math/tiles.h"

namespace hybridqa::HYBRIDQA_VARIANT {
namespace {

void multiply_row(const Real* left, Packed right, Real* out, Real* addend, Index first) {
  Tile tile;
  tile.out = {out + first, 0};
  tile.addend = addend ? Matrix{addend + first, 0} : kNothing;
  for (Index k = 0; k < right.depth; k += tile.depth, tile.addend = tile.out) {
    tile.left = left + k;
    tile.right = right.panel(first)[k];
    tile.depth = slice_of(right.depth - k);
    multiply_across_panels<PlainTerms>(tile, kPanel * right.depth);
  }
}

void pack_panel(Matrix from, Index depth, Index width, Real* to) {
  const Index stride = round_up(width, kLanes);
  for (Index k = 0; k < depth; ++k, to += stride) {
    each_vector(width, [&](Index i, auto lanes) { store(to + i, load(from[k] + i, lanes)); });
  }
}

Packed pack_weight(Scratch& scratch, Weight weight, bool transposed, int threads) {
  const Index depth = transposed ? weight.inputs : weight.outputs;
  const Index width = transposed ? weight.outputs : weight.inputs;
  const Packed plain{take(scratch, packed_size(depth, width)), depth, width};
  Packed to{plain.data, depth, width, weight.products};
  if (to.products != Products::kPlain) to.data = take(scratch, packed_size(to.cells(), width));
  threads = threads_to_copy(depth * width, threads);
  for_each_task(threads, threads, [&](Index task, int) {
    const Range columns = share(width, task, threads, kPanel);
    pack_columns(weight.values, transposed, plain, columns);
#if !HYBRIDQA_DOUBLE
    if (to.products != Products::kPlain) pack_in_bfloat16(plain, to, columns);
#endif
  });
  return to;
}

}  // namespace

void pack_columns(Matrix from, bool transposed, Packed to, Range columns) {
  for (Index first = columns.begin; first < columns.end; first += kPanel) {
    const Index width = min(kPanel, to.width - first);
    const Matrix panel = to.panel(first);
    if (transposed) {
      for (Index i = 0; i < width; i += kLanes) {
        transpose_strip(from.from(first + i), min(kLanes, width - i), to.depth, panel.from(0, i));
      }
    } else {
      pack_panel(from.from(0, first), to.depth, width, panel.data);
    }
  }
}

void transpose_strip(Matrix from, Index rows, Index columns, Matrix to) {
  each_vector(columns, [&](Index first, auto lanes) {
    Vec block[kLanes];
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) block[i] = i < rows ? load(from[i] + first, lanes) : Vec{};
    transpose(block);
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) {
      if (first + i < columns) store(to[first + i], block[i]);
    }
  });
}

Packed pack(Matrix from, Index depth, Index width, Real* memory) {
  pack_columns(from, false, {memory, depth, width}, {0, width});
  return {memory, depth, width};
}

Packed pack_transposed(Matrix from, Index depth, Index width, Real* memory) {
  pack_columns(from, true, {memory, depth, width}, {0, width});
  return {memory, depth, width};
}

Packed pack_for_forward(Scratch& scratch, Weight weight, int threads) {
  for (const Prepared* x = weight.prepared; x && x->weight; ++x) {
    const bool same_shape = x->outputs == weight.outputs && x->inputs == weight.inputs;
    if (x->weight == weight.values.data && same_shape) return as_packed(*x);
  }
  return pack_weight(scratch, weight, true, threads);
}

Packed pack_for_backward(Scratch& scratch, Weight weight, int threads) {
  return pack_weight(scratch, weight, false, threads);
}

void multiply(Matrix left, Index rows, Packed right, Matrix out, Matrix addend, Range columns) {
  if (rows <= 0) return;
#if !HYBRIDQA_DOUBLE
  if (right.in_integers()) return multiply_in_int8(left, rows, right, out, addend, columns);
  if (right.products != Products::kPlain) {
    return multiply_in_bfloat16(left, rows, right, out, addend, columns);
  }
#endif
  for (; rows == 1 && size(columns) >= kRowPanels * kPanel; columns.begin += kRowPanels * kPanel) {
    multiply_row(left.data, right, out.data, addend.data, columns.begin);
  }
  const RowTiles tiles(tiles_of<PlainTerms>(), rows);
  Tile tile;
  tile.left_row_stride = left.stride;
  tile.left_depth_stride = 1;
  tile.right = right.data + columns.begin * right.depth;
  // Between them, the tiles of one slice fetch the next, in case the weights outgrow the cache.
  tile.upcoming_stride = ceil_div(kPanel * sizeof(Real), tiles.count);
  for (Index first = columns.begin; first < columns.end; first += kPanel) {
    const Index width = min(kPanel, columns.end - first);
    tile.out = out.from(0, first);
    tile.addend = addend.data ? addend.from(0, first) : kNothing;
    for (Index k = 0; k < right.depth; k += tile.depth) {
      tile.left = left.data + k;
      tile.depth = slice_of(right.depth - k);
      const Real* next = tile.right + packed_size(tile.depth, width);
      tile.upcoming = reinterpret_cast<const char*>(next);
      tiles.sweep(tile, width);
      tile.right = next;
      tile.addend = tile.out;
    }
  }
}

void add_outer(Matrix left, Matrix right, Index rows, Matrix total, Index outputs, Range columns) {
  if (rows <= 0) return;
  add_outer_cells({tiles_of<PlainTerms>(), outputs}, left, rows, total, columns,
                  [&](Index first, Index width, Real* to) {
                    pack_panel(right.from(0, first), rows, width, to);
                  });
}

void add_outer(Matrix left, Matrix right, Index rows, Weight total, Range columns) {
#if !HYBRIDQA_DOUBLE
  if (rows > 0 && total.products != Products::kPlain) {
    return add_outer_in_bfloat16(left, right, rows, total, columns);
  }
#endif
  // The left operand is read once for each panel, so a band of it must fit the cache.
  constexpr Index kBand = 768;
  for (Index band = 0, bands = ceil_div(total.outputs, kBand); band < bands; ++band) {
    const Range outputs = share(total.outputs, band, bands, kLine);
    add_outer(left.from(0, outputs.begin), right, rows, total.values.from(outputs.begin),
              size(outputs), columns);
  }
}

void pool(const Real* weights, Matrix values, Index count, Index width, Real* out) {
  constexpr int kVectors = 4;
  Index first = 0;
  for (; first + kVectors * kLanes <= width; first += kVectors * kLanes) {
    Vec sums[kVectors] = {};
    for (Index j = 0; j < count; ++j) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        sums[v] += weights[j] * load(values[j] + first + v * kLanes);
    }
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) store(out + first + v * kLanes, sums[v]);
  }
  each_vector(width - first, [&](Index i, auto lanes) {
    Vec sum{};
    for (Index j = 0; j < count; ++j) sum += weights[j] * load(values[j] + first + i, lanes);
    store(out + first + i, sum, lanes);
  });
}

void pool_by_rows(const Real* weights, Matrix values, Index count, Index width, Real* out) {
  constexpr int kRows = 4;
  clear(out, width);
  Index j = 0;
  for (; j + kRows <= count; j += kRows) {
    const Real w[kRows] = {weights[j], weights[j + 1], weights[j + 2], weights[j + 3]};
    each_vector(width, [&](Index i, auto lanes) {
      Vec sum = load(out + i, lanes);
#pragma GCC unroll 4
      for (int r = 0; r < kRows; ++r) {
        __builtin_prefetch(values[j + kRows + r] + i, 0, 2);
        sum += w[r] * load(values[j + r] + i, lanes);
      }
      store(out + i, sum, lanes);
    });
  }
  for (; j < count; ++j) add_scaled(weights[j], values[j], out, width);
}

void pool_backward(const Real* weights, Matrix values, Index count, Index width,
                   const Real* out_grad, Real* weights_grad, Matrix values_grad) {
  for (Index j = 0; j < count; ++j) {
    const Real weight = weights[j], *value = values[j];
    Real* value_grad = values_grad[j];
    Vec sums{};
    each_vector(width, [&](Index i, auto lanes) {
      const Vec grad = load(out_grad + i, lanes);
      sums += grad * load(value + i, lanes);
      store(value_grad + i, load(value_grad + i, lanes) + weight * grad, lanes);
    });
    weights_grad[j] = sum_of(sums);
  }
}

void add_rows(Matrix from, Index rows, Real* total, Range columns) {
  from = from.from(0, columns.begin);
  total += columns.begin;
  each_vector(size(columns), [&](Index i, auto lanes) {
    Vec sum{};
    for (Index row = 0; row < rows; ++row) sum += load(from[row] + i, lanes);
    store(total + i, load(total + i, lanes) + sum, lanes);
  });
}

}  // namespace hybridqa::HYBRIDQA_VARIANT
