// The register tile of every matrix product. Its operands are cells as wide as a Real: a number, or
// several narrower ones from consecutive depths. A `Terms` class says how cells are multiplied,
// and finishes a sum, given what follows its cells in the left row and in the right panel.

#pragma once

#include "math/matmul.h"

namespace hybridqa::HYBRIDQA_VARIANT {

// Long products go a slice at a time, which bounds the cache they need and their rounding error.
constexpr Index kSliceDepth = 384, kLongestSlice = kSliceDepth * 5 / 4;

inline Index slice_of(Index remaining) {
  return remaining < kLongestSlice ? remaining : kSliceDepth;
}

struct Tile {
  const Real* left;
  Index left_row_stride, left_depth_stride;
  const Real* right;
  Index depth;
  Matrix out, addend;
  Index last_lanes;      // how much of the last vector is real
  const char* upcoming;  // prefetched, one address for each step in depth
  Index upcoming_stride;
};

struct FloatTerms {
  static HYBRIDQA_INLINE Vec finish(Vec sums, const Real*, const Real*, Index) { return sums; }
};

struct PlainTerms : FloatTerms {
  static HYBRIDQA_INLINE Vec add(Vec sums, Vec left, Vec right) { return sums + left * right; }
};

// A copy of the bits, which need not be a number's.
HYBRIDQA_INLINE Vec splat_cell(const Real* cell) {
  Integer bits;
  std::memcpy(&bits, cell, sizeof bits);
  return reinterpret_cast<Vec>(bits + Bits{});
}

template <int Rows, int Vectors, class Lanes>
HYBRIDQA_INLINE void finish_tile(const Tile& tile, Vec (&sums)[Rows][Vectors], Lanes last) {
  const Matrix out = tile.out, addend = tile.addend;
  if (addend.data) {
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) {
        const Real* from = addend[r] + v * kLanes;
        sums[r][v] += v + 1 < Vectors ? load(from) : load(from, last);
      }
    }
  }
#pragma GCC unroll 8
  for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v + 1 < Vectors; ++v) store(out[r] + v * kLanes, sums[r][v]);
    store(out[r] + (Vectors - 1) * kLanes, sums[r][Vectors - 1], last);
  }
}

template <class Terms, int Rows, int Vectors>
void multiply_tile(const Tile& tile) {
  Vec sums[Rows][Vectors];
#pragma GCC unroll 8
  for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      sums[r][v] = Vec{};
      __builtin_prefetch(tile.out[r] + v * kLanes, 1);
    }
  }
  const Real *left = tile.left, *right = tile.right;
  const Real* const end = right + tile.depth * Vectors * kLanes;
  const char* upcoming = tile.upcoming;
  const Index row_stride = tile.left_row_stride, depth_stride = tile.left_depth_stride;
  const Index upcoming_stride = tile.upcoming_stride;
  do {
    Vec row[Vectors];
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) row[v] = load(right + v * kLanes);
    if constexpr (Rows > 1) {  // one row is bound by its loads, and these would only add to them
      __builtin_prefetch(upcoming, 0, 2);
      __builtin_prefetch(left + 8 * depth_stride);  // a transposed operand's next lines
    }
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      const Vec factor = splat_cell(left + r * row_stride);
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) sums[r][v] = Terms::add(sums[r][v], factor, row[v]);
    }
    left += depth_stride;
    right += Vectors * kLanes;
    upcoming += upcoming_stride;
  } while (right != end);

#pragma GCC unroll 8
  for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      sums[r][v] =
          Terms::finish(sums[r][v], left + r * row_stride, right + v * kLanes, Vectors * kLanes);
    }
  }
  if (tile.last_lanes == kLanes) {
    finish_tile(tile, sums, AllLanes{});
  } else {
    finish_tile(tile, sums, FirstLanes{tile.last_lanes});
  }
}

// A lone row's tile lies across two whole panels: the three sums of one would wait on each other.
constexpr int kRowPanels = 2;

template <class Terms>
HYBRIDQA_INLINE void multiply_across_panels(Tile tile, Index panel_stride) {
  Vec sums[kRowPanels][kPanelVectors] = {};
  const Real *left = tile.left, *right = tile.right;
  const auto each_sum = [&](const auto& change) __attribute__((always_inline)) {
#pragma GCC unroll 2
    for (int p = 0; p < kRowPanels; ++p) {
#pragma GCC unroll 4
      for (int v = 0; v < kPanelVectors; ++v) {
        sums[p][v] = change(sums[p][v], right + p * panel_stride + v * kLanes);
      }
    }
  };
  for (; left != tile.left + tile.depth; ++left, right += kPanel) {
    const Vec factor = splat_cell(left);
    each_sum([&](Vec sum, const Real* cells) { return Terms::add(sum, factor, load(cells)); });
  }
  each_sum([&](Vec sum, const Real* after) { return Terms::finish(sum, left, after, kPanel); });
  tile.out.stride = tile.addend.stride = kPanel;  // its rows are the panels
  finish_tile(tile, sums, AllLanes{});
}

using TileFunction = void (*)(const Tile&);

template <class Terms, int... I>
const TileFunction* tiles_of(std::integer_sequence<int, I...>) {
  static constexpr TileFunction kTiles[] = {
      multiply_tile<Terms, I / kPanelVectors + 1, I % kPanelVectors + 1>...};
  return kTiles;
}

// A function for each height and width.
template <class Terms>
const TileFunction* tiles_of() {
  return tiles_of<Terms>(std::make_integer_sequence<int, kTileRows * kPanelVectors>{});
}

// Tiles of nearly equal height: a short last tile would wait on its few sums.
struct RowTiles {
  const TileFunction* functions;
  Index count, height, taller;

  RowTiles(const TileFunction* functions, Index rows)
      : functions(functions),
        count(ceil_div(rows, kTileRows)),
        height(rows / count),
        taller(rows % count) {}

  // Runs `tile` down all the rows, over one slice of a panel that is `width` wide.
  HYBRIDQA_INLINE void sweep(Tile tile, Index width) const {
    const Index vectors = ceil_div(width, kLanes);
    tile.last_lanes = width - (vectors - 1) * kLanes;
    for (Index i = 0; i < count; ++i) {
      const Index rows = height + (i < taller);
      functions[(rows - 1) * kPanelVectors + vectors - 1](tile);
      tile.left += rows * tile.left_row_stride;
      tile.out = tile.out.from(rows);
      tile.addend = tile.addend.from(rows);
      tile.upcoming += tile.depth * tile.upcoming_stride;
    }
  }
};

// total[:, columns] += leftᵀ · right[:, columns], where `left` has `depth` rows of cells.
// `pack_panel(first, width, to)` gives as many of the right operand.
template <class PackPanel>
void add_outer_cells(const RowTiles& tiles, Matrix left, Index depth, Matrix total, Range columns,
                     const PackPanel& pack_panel) {
  alignas(64) Real panel[kChunkRows * kPanel];
  Tile tile;
  tile.left = left.data;
  tile.left_row_stride = 1;
  tile.left_depth_stride = left.stride;
  tile.right = panel;
  tile.depth = depth;
  tile.upcoming = reinterpret_cast<const char*>(panel);
  tile.upcoming_stride = 0;
  for (Index first = columns.begin; first < columns.end; first += kPanel) {
    const Index width = min(kPanel, columns.end - first);
    pack_panel(first, width, panel);
    tile.out = tile.addend = total.from(0, first);
    tiles.sweep(tile, width);
  }
}

}  // namespace hybridqa::HYBRIDQA_VARIANT
