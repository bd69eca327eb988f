#include "math/bfloat16.h"

#include "math/tiles.h"

#if !HYBRIDQA_DOUBLE

namespace hybridqa::HYBRIDQA_VARIANT {
namespace {

constexpr Integer kUpperHalf = 0xffff0000;

HYBRIDQA_INLINE Bits bits_of(Vec x) { return reinterpret_cast<Bits>(x); }

// To the nearest, ties to even, in the upper half. A NaN could be rounded into a number.
HYBRIDQA_INLINE Bits rounded(Vec x) {
  const Bits nearest = bits_of(x) + 0x7fff + (bits_of(x) >> 16 & 1);
  return (x == x ? nearest : Bits{} + 0x7fc00000) & kUpperHalf;
}

HYBRIDQA_INLINE Vec paired(Vec even, Vec odd) {
  return reinterpret_cast<Vec>(rounded(even) >> 16 | rounded(odd));
}

template <int... I>
HYBRIDQA_INLINE Vec pair_neighbours(Vec a, Vec b, std::integer_sequence<int, I...>) {
  return paired(shuffle<(2 * I)...>(a, b), shuffle<(2 * I + 1)...>(a, b));
}

// Writes whole vectors.
void pair_columns(const Real* from, Index width, Real* to) {
  Index i = 0;
  for (; i + 2 * kLanes <= width; i += 2 * kLanes) {
    store(to + i / 2, pair_neighbours(load(from + i), load(from + i + kLanes), EachLane{}));
  }
  if (i == width) return;
  const Vec a = load(from + i, FirstLanes{min(kLanes, width - i)});
  const Vec b = load(from + i + kLanes, FirstLanes{max(0, width - i - kLanes)});
  store(to + i / 2, pair_neighbours(a, b, EachLane{}));
}

// Writes whole vectors.
void pair_rows(Matrix from, Index rows, Index width, Matrix to) {
  for (Index k = 0; k < rows; k += 2) {
    each_vector(width, [&](Index i, auto lanes) {
      const Vec odd = k + 1 < rows ? load(from[k + 1] + i, lanes) : Vec{};
      store(to[k / 2] + i, paired(load(from[k] + i, lanes), odd));
    });
  }
}

// Intel's manual adds the upper pair's product first.
struct EmulatedTerms : FloatTerms {
  static HYBRIDQA_INLINE Vec add(Vec sums, Vec left, Vec right) {
    const auto upper = [](Vec x) { return reinterpret_cast<Vec>(bits_of(x) & kUpperHalf); };
    const auto lower = [](Vec x) { return reinterpret_cast<Vec>(bits_of(x) << 16); };
    return sums + upper(left) * upper(right) + lower(left) * lower(right);
  }
};

#ifdef __AVX512F__
// In assembly, so that the compiler may use the extension nowhere else.
struct NativeTerms : FloatTerms {
  static HYBRIDQA_INLINE Vec add(Vec sums, Vec left, Vec right) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(left), "v"(right));
    return sums;
  }
};
#else
using NativeTerms = EmulatedTerms;
#endif

RowTiles bfloat16_tiles(Products products, Index rows) {
  const bool native = products == Products::kBfloat16;
  return {native ? tiles_of<NativeTerms>() : tiles_of<EmulatedTerms>(), rows};
}

}  // namespace

void pack_in_bfloat16(Packed from, Packed to, Range columns) {
  for (Index first = columns.begin; first < columns.end; first += kPanel) {
    pair_rows(from.panel(first), from.depth, to.panel(first).stride, to.panel(first));
  }
}

void multiply_in_bfloat16(Matrix left, Index rows, Packed right, Matrix out, Matrix addend,
                          Range columns) {
  constexpr Index kStride = round_up(kLongestSlice / 2, kLine);
  alignas(64) Real cells[kChunkRows * kStride];
  Tile tile;
  tile.left = cells;
  tile.left_row_stride = kStride;
  tile.left_depth_stride = 1;
  for (Index row = 0; row < rows; row += kChunkRows) {
    const Index count = min(kChunkRows, rows - row);
    const RowTiles tiles = bfloat16_tiles(right.products, count);
    tile.upcoming_stride = ceil_div(kPanel * sizeof(Real), tiles.count);
    for (Index k = 0, depth; k < right.depth; k += depth) {
      depth = slice_of(right.depth - k);
      for (Index i = 0; i < count; ++i) pair_columns(left[row + i] + k, depth, cells + i * kStride);
      tile.depth = ceil_div(depth, 2);
      for (Index first = columns.begin; first < columns.end; first += kPanel) {
        tile.right = right.panel(first)[k / 2];
        tile.upcoming = reinterpret_cast<const char*>(tile.right + kPanel * right.cells());
        tile.out = out.from(row, first);
        tile.addend = k > 0 ? tile.out : addend.data ? addend.from(row, first) : kNothing;
        tiles.sweep(tile, min(kPanel, columns.end - first));
      }
    }
  }
}

void add_outer_in_bfloat16(Matrix left, Matrix right, Index rows, Weight total, Range columns) {
  constexpr Index kBand = 384, kStride = kBand + kLine;
  alignas(64) Real cells[kChunkRows / 2 * kStride];
  const auto pack_panel = [&](Index first, Index width, Real* to) {
    pair_rows(right.from(0, first), rows, width, {to, round_up(width, kLanes)});
  };
  for (Index output = 0; output < total.outputs; output += kBand) {
    const Index count = min(kBand, total.outputs - output);
    pair_rows(left.from(0, output), rows, count, {cells, kStride});
    add_outer_cells(bfloat16_tiles(total.products, count), {cells, kStride}, ceil_div(rows, 2),
                    total.values.from(output), columns, pack_panel);
  }
}

}  // namespace hybridqa::HYBRIDQA_VARIANT

#endif
