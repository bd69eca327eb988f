// One vector type for the instruction set being compiled.
//
// This folder is compiled once for each set and each floating-point type, into a namespace of its
// own. It calls no inline function from outside that namespace (not even std::min), since the
// linker could hand this set's copy to a CPU that lacks the set.

#pragma once

#include <cstring>
#include <type_traits>
#include <utility>

#include "runtime/call.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

#define HYBRIDQA_INLINE inline __attribute__((always_inline))

namespace hybridqa::HYBRIDQA_VARIANT {

#if HYBRIDQA_DOUBLE
using Real = double;
using Integer = std::uint64_t;
#define HYBRIDQA_TYPED(name) name##_pd
#else
using Real = float;
using Integer = std::uint32_t;
#define HYBRIDQA_TYPED(name) name##_ps
#endif

// A product's register tile is kTileRows by three vectors. Three more registers hold a row of the
// right operand and one a broadcast of the left; SSE2, with no FMA, needs another for the product.
#if defined(__AVX512F__)
constexpr int kVectorBytes = 64, kTileRows = 8;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32, kTileRows = 4;
#elif defined(__aarch64__)
constexpr int kVectorBytes = 16, kTileRows = 8;
#else
constexpr int kVectorBytes = 16, kTileRows = 3;
#endif

constexpr Index kLanes = kVectorBytes / sizeof(Real);
constexpr Index kLine = 64 / sizeof(Real);  // elements in a cache line
constexpr Real kInfinity = __builtin_inff();
constexpr Real kLowest = HYBRIDQA_DOUBLE ? -__DBL_MAX__ : -__FLT_MAX__;

typedef Real Vec __attribute__((vector_size(kVectorBytes)));
typedef Integer Bits __attribute__((vector_size(kVectorBytes)));
typedef Real UnalignedVec __attribute__((vector_size(kVectorBytes), aligned(sizeof(Real))));

constexpr Index min(Index a, Index b) { return a < b ? a : b; }
constexpr Index max(Index a, Index b) { return a > b ? a : b; }
constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }

HYBRIDQA_INLINE Vec splat(Real x) { return x - Vec{}; }

using EachLane = std::make_integer_sequence<int, kLanes>;

template <int... I>
HYBRIDQA_INLINE Vec lane_numbers(std::integer_sequence<int, I...>) {
  return Vec{I...};
}

// Which lanes a load or store touches: all, or the first few. A load zeroes the others.
struct AllLanes {};
struct FirstLanes {
  Index count;
};

HYBRIDQA_INLINE Vec load(const Real* from, AllLanes = {}) {
  return *reinterpret_cast<const UnalignedVec*>(from);
}
HYBRIDQA_INLINE void store(Real* to, Vec x, AllLanes = {}) {
  *reinterpret_cast<UnalignedVec*>(to) = x;
}

#if defined(__AVX512F__)
HYBRIDQA_INLINE void stream(Real* to, Vec x) { HYBRIDQA_TYPED(_mm512_stream)(to, x); }
#elif defined(__AVX2__)
HYBRIDQA_INLINE void stream(Real* to, Vec x) { HYBRIDQA_TYPED(_mm256_stream)(to, x); }
#endif

HYBRIDQA_INLINE auto mask_of(FirstLanes lanes) {
  return lane_numbers(EachLane{}) < static_cast<Real>(lanes.count);
}

HYBRIDQA_INLINE Vec load(const Real* from, FirstLanes lanes) {
#if defined(__AVX512F__)
  return HYBRIDQA_TYPED(_mm512_maskz_loadu)((1u << lanes.count) - 1, from);
#elif defined(__AVX2__)
  return HYBRIDQA_TYPED(_mm256_maskload)(from, reinterpret_cast<__m256i>(mask_of(lanes)));
#else
  Vec x{};
  for (int i = 0; i < kLanes; ++i) x[i] = i < lanes.count ? from[i] : 0;
  return x;
#endif
}

HYBRIDQA_INLINE void store(Real* to, Vec x, FirstLanes lanes) {
#if defined(__AVX512F__)
  HYBRIDQA_TYPED(_mm512_mask_storeu)(to, (1u << lanes.count) - 1, x);
#elif defined(__AVX2__)
  HYBRIDQA_TYPED(_mm256_maskstore)(to, reinterpret_cast<__m256i>(mask_of(lanes)), x);
#else
  for (int i = 0; i < kLanes; ++i) {
    if (i < lanes.count) to[i] = x[i];
  }
#endif
}

HYBRIDQA_INLINE Vec fill_rest(Vec x, AllLanes, Real) { return x; }
HYBRIDQA_INLINE Vec fill_rest(Vec x, FirstLanes lanes, Real rest) {
  return mask_of(lanes) ? x : splat(rest);
}

// Calls `body(offset, lanes)` for each vector of a row of any width.
template <class Body>
HYBRIDQA_INLINE __attribute__((flatten)) void each_vector(Index width, const Body& body) {
  Index i = 0;
  for (; i + kLanes <= width; i += kLanes) body(i, AllLanes{});
  if (i < width) body(i, FirstLanes{width - i});
}

// These two give `b` if either is NaN.
HYBRIDQA_INLINE Vec larger(Vec a, Vec b) {
#if defined(__AVX512F__)
  return HYBRIDQA_TYPED(_mm512_maskz_max)(-1, a, b);
#elif defined(__AVX2__)
  return HYBRIDQA_TYPED(_mm256_max)(a, b);
#else
  return a > b ? a : b;
#endif
}

HYBRIDQA_INLINE Vec smaller(Vec a, Vec b) {
#if defined(__AVX512F__)
  return HYBRIDQA_TYPED(_mm512_maskz_min)(-1, a, b);
#elif defined(__AVX2__)
  return HYBRIDQA_TYPED(_mm256_min)(a, b);
#else
  return a < b ? a : b;
#endif
}

// 1 / x for a normal x, to about one unit in the last place.
HYBRIDQA_INLINE Vec reciprocal(Vec x) {
#if defined(__AVX512F__) && !HYBRIDQA_DOUBLE
  const Vec estimate = _mm512_maskz_rcp14_ps(-1, x);
  return estimate * (2 - x * estimate);
#else
  return 1 / x;
#endif
}

// Lane I of `a` and `b` laid end to end, for each I.
template <int... I>
HYBRIDQA_INLINE Vec shuffle(Vec a, Vec b) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, I...);
#else
  return __builtin_shuffle(a, b, Bits{I...});
#endif
}

template <int Distance, class Combine, int... I>
HYBRIDQA_INLINE Real fold(Vec x, const Combine& combine, std::integer_sequence<int, I...> lanes) {
  if constexpr (Distance == 0) {
    return x[0];
  } else {
    return fold<Distance / 2>(combine(x, shuffle<(I ^ Distance)...>(x, x)), combine, lanes);
  }
}

HYBRIDQA_INLINE Real sum_of(Vec x) {
  return fold<kLanes / 2>(x, [](Vec a, Vec b) { return a + b; }, EachLane{});
}

HYBRIDQA_INLINE Real largest_of(Vec x) {
  return fold<kLanes / 2>(x, [](Vec a, Vec b) { return larger(a, b); }, EachLane{});
}

template <int First, int... I>
HYBRIDQA_INLINE Vec interleave(Vec a, Vec b, std::integer_sequence<int, I...>) {
  return shuffle<(First + I / 2 + I % 2 * kLanes)...>(a, b);
}

HYBRIDQA_INLINE void transpose(Vec (&rows)[kLanes]) {
#pragma GCC unroll 4
  for (int round = 1; round < kLanes; round *= 2) {
    Vec mixed[kLanes];
#pragma GCC unroll 8
    for (int i = 0; i < kLanes / 2; ++i) {
      mixed[2 * i] = interleave<0>(rows[i], rows[i + kLanes / 2], EachLane{});
      mixed[2 * i + 1] = interleave<kLanes / 2>(rows[i], rows[i + kLanes / 2], EachLane{});
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) rows[i] = mixed[i];
  }
}

}  // namespace hybridqa::HYBRIDQA_VARIANT
