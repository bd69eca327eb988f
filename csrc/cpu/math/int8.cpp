#include "math/int8.h"

#include "math/tiles.h"

#if !HYBRIDQA_DOUBLE

namespace hybridqa::HYBRIDQA_VARIANT {
namespace {

typedef std::int32_t Ints __attribute__((vector_size(kVectorBytes)));

constexpr int kZeroPoint = 128;
constexpr Real kRounder = 3 << 22;  // adding it leaves the nearest integer in the low bits

template <int Distance, int... I>
HYBRIDQA_INLINE Ints spread_largest(Ints x, std::integer_sequence<int, I...> lanes) {
  if constexpr (Distance == 0) {
    return x;
  } else {
    const Vec own = reinterpret_cast<Vec>(x);
    const Ints other = reinterpret_cast<Ints>(shuffle<(I ^ Distance)...>(own, own));
    return spread_largest<Distance / 2>(x > other ? x : other, lanes);
  }
}

// In every lane, and above zero. Magnitudes order as their bits do, and a NaN's are the largest.
HYBRIDQA_INLINE Vec largest_magnitude(const Real* row, Index width) {
  Ints top = reinterpret_cast<Ints>(splat(1e-30f));
  each_vector(width, [&](Index i, auto lanes) {
    const Ints bits = reinterpret_cast<Ints>(load(row + i, lanes)) & 0x7fffffff;
    top = top > bits ? top : bits;
  });
  return reinterpret_cast<Vec>(spread_largest<kLanes / 2>(top, EachLane{}));
}

// GCC would take a vector's conversion to bytes apart lane by lane.
HYBRIDQA_INLINE void store_low_bytes(char* to, Vec x) {
#if defined(__AVX512F__)
  const __m128i bytes = _mm512_maskz_cvtepi32_epi8(-1, __m512i(x));
#elif defined(__AVX2__)
  const __m256i halves = _mm256_shuffle_epi8(__m256i(x), _mm256_set1_epi32(0x0c080400));
  const __m128i bytes =
      _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
#else
  unsigned char bytes[kLanes];
#pragma GCC unroll 4
  for (int i = 0; i < kLanes; ++i) bytes[i] = Bits(x)[i];
#endif
  std::memcpy(to, &bytes, kLanes);
}

// Writes the row's cells and then its scale. `to` has room for a vector's bytes more.
HYBRIDQA_INLINE void quantise(const Real* row, Index width, Real* to) {
  const Vec top = largest_magnitude(row, width), factor = 127 * reciprocal(top);
  each_vector(width, [&](Index i, auto lanes) {
    const Vec rounded = load(row + i, lanes) * factor + (kRounder + kZeroPoint);
    store_low_bytes(reinterpret_cast<char*>(to) + i, rounded);
  });
  to[ceil_div(width, 4)] = top[0] * (1.0f / 127);
}

struct IntegerTerms {
  static HYBRIDQA_INLINE Vec finish(Vec sums, const Real* left, const Real* right, Index stride) {
    const Ints exact = reinterpret_cast<Ints>(sums) - reinterpret_cast<Ints>(load(right));
    return __builtin_convertvector(exact, Vec) * load(right + stride) * *left;
  }
};

struct SevenBitTerms : IntegerTerms {
  static HYBRIDQA_INLINE Vec add(Vec sums, Vec left, Vec right) {
#if defined(__AVX512BW__)
    const __m512i pairs = _mm512_maddubs_epi16(__m512i(left), __m512i(right));
    const Ints terms = Ints(_mm512_madd_epi16(pairs, _mm512_set1_epi16(1)));
#elif defined(__AVX2__)
    const __m256i pairs = _mm256_maddubs_epi16(__m256i(left), __m256i(right));
    const Ints terms = Ints(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
#else
    typedef std::int16_t Shorts __attribute__((vector_size(kVectorBytes)));
    typedef std::uint16_t Halves __attribute__((vector_size(kVectorBytes)));
    const Shorts pairs = Shorts(Halves(left) & 255) * (Shorts(Halves(right) << 8) >> 8) +
                         Shorts(Halves(left) >> 8) * (Shorts(right) >> 8);
    const Ints terms = (Ints(Bits(pairs) << 16) >> 16) + (Ints(pairs) >> 16);
#endif
    return Vec(Ints(sums) + terms);
  }
};

#ifdef __AVX512F__
// In assembly, so that the compiler may use the extension nowhere else.
struct VnniTerms : IntegerTerms {
  static HYBRIDQA_INLINE Vec add(Vec sums, Vec left, Vec right) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(left), "v"(right));
    return sums;
  }
};
#else
using VnniTerms = SevenBitTerms;
#endif

template <class Terms>
void multiply_quantised(Matrix left, Index rows, Packed right, Matrix out, Matrix addend,
                        Range columns) {
  constexpr Index kRoom = kTileRows * (kDeepestInt8 / 4 + 2 * kLine);
  alignas(64) Real cells[kRoom];
  Tile tile;
  tile.depth = ceil_div(right.depth, 4);
  tile.left = cells;
  tile.left_row_stride = (ceil_div(tile.depth + 1, kLine) | 1) * kLine;
  tile.left_depth_stride = 1;
  const auto aim = [&](Index row, Index first) {
    tile.right = right.panel(first).data;
    tile.upcoming = reinterpret_cast<const char*>(tile.right + kPanel * right.cells());
    tile.out = out.from(row, first);
    tile.addend = addend.data ? addend.from(row, first) : kNothing;
  };
  const Index block =
      rows <= kTileRows ? rows : kRoom / tile.left_row_stride / kTileRows * kTileRows;
  for (Index row = 0; row < rows; row += block) {
    const Index count = min(block, rows - row);
    for (Index i = 0; i < count; ++i) {
      quantise(left[row + i], right.depth, cells + i * tile.left_row_stride);
    }
    Index first = columns.begin;
    for (; count == 1 && first + kRowPanels * kPanel <= columns.end; first += kRowPanels * kPanel) {
      aim(row, first);
      multiply_across_panels<Terms>(tile, kPanel * right.cells());
    }
    if (first == columns.end) continue;
    const RowTiles tiles(tiles_of<Terms>(), count);
    tile.upcoming_stride = ceil_div(kPanel * sizeof(Real), tiles.count);
    for (; first < columns.end; first += kPanel) {
      aim(row, first);
      tiles.sweep(tile, min(kPanel, columns.end - first));
    }
  }
}

}  // namespace

void pack_in_int8(Weight weight, Packed to) {
  const Real most = to.products == Products::kInt8 ? 127 : 63;
  const Index cells = ceil_div(to.depth, 4);
  clear(to.data, packed_size(to.cells(), to.width));
  for (Index column = 0; column < to.width; ++column) {
    const Matrix place = to.panel(column / kPanel * kPanel).from(0, column % kPanel);
    const Real* row = weight.values[column];
    const Real step = largest_magnitude(row, to.depth)[0] / most;
    std::int32_t sum = 0;
    for (Index k = 0; k < to.depth; ++k) {
      const auto number = static_cast<signed char>(row[k] / step + kRounder - kRounder);
      reinterpret_cast<signed char*>(place[k / 4])[k % 4] = number;
      sum += kZeroPoint * number;
    }
    std::memcpy(place[cells], &sum, sizeof sum);
    *place[cells + 1] = step;
  }
}

void multiply_in_int8(Matrix left, Index rows, Packed right, Matrix out, Matrix addend,
                      Range columns) {
  if (right.products == Products::kInt8) {
    return multiply_quantised<VnniTerms>(left, rows, right, out, addend, columns);
  }
  multiply_quantised<SevenBitTerms>(left, rows, right, out, addend, columns);
}

}  // namespace hybridqa::HYBRIDQA_VARIANT

#endif
