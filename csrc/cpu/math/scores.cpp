#include "math/scores.h"

#include "math/activations.h"
#include "math/matmul.h"

namespace hybridqa::HYBRIDQA_VARIANT {
namespace {

// Bounds on max |q| + max |k|. A denominator must fit a float, as must a pair's product.
constexpr Real kSmallestFactored = 0.25, kLargestPaired = 20, kLargestFactored = 42;

// Keys that are all smaller than this would differ too little for it, however large the query.
constexpr Real kSmallestKeys = 1.0 / 64;

// The factored form shifts a running score by the running sum of v, and rounds it at that size.
constexpr Real kLargestShift = 32;

constexpr int kQueryTile = kTileRows / 2;  // a query holds three registers in the backward pass

template <int N>
struct Count {
  static constexpr int value = N;
};

// Calls `body(first row, Count<rows>)` on whole tiles of queries, then on the rest one by one.
template <class Body>
HYBRIDQA_INLINE void each_query_tile(Index rows, const Body& body) {
  Index row = 0;
  for (; row + kQueryTile <= rows; row += kQueryTile) body(row, Count<kQueryTile>{});
  for (; row < rows; ++row) body(row, Count<1>{});
}

Real magnitude_of(Matrix x, Index rows, Index width) {
  Vec top{};
  for (Index row = 0; row < rows; ++row) {
    each_vector(width, [&](Index a, auto lanes) {
      const Vec values = load(x[row] + a, lanes);
      top = larger(larger(values, -values), top);
    });
  }
  return largest_of(top);
}

void exponentiate(Matrix x, Index rows, Index width, Matrix factors) {
  for (Index row = 0; row < rows; ++row) {
    each_vector(width, [&](Index a, auto lanes) {
      store(factors[row] + a, exp(2 * load(x[row] + a, lanes)));
    });
  }
}

// The scores of one strip of keys, less the constant Σv, which a softmax ignores.
template <int Rows>
HYBRIDQA_INLINE void factored_scores(Matrix queries, const Real* strip, const Real* v, Index width,
                                     bool in_pairs, Matrix scores) {
  Vec sums[Rows] = {};
  Index a = 0;
  for (; in_pairs && a + 2 <= width; a += 2) {  // v0 / d0 + v1 / d1, with one division
    const Vec key0 = load(strip + a * kLanes), key1 = load(strip + (a + 1) * kLanes);
#pragma GCC unroll 4
    for (int r = 0; r < Rows; ++r) {
      const Vec d0 = 1 + queries[r][a] * key0, d1 = 1 + queries[r][a + 1] * key1;
      sums[r] += (v[a] * d1 + v[a + 1] * d0) * reciprocal(d0 * d1);
    }
  }
  for (; a < width; ++a) {
    const Vec key = load(strip + a * kLanes);
#pragma GCC unroll 4
    for (int r = 0; r < Rows; ++r) sums[r] += v[a] * reciprocal(1 + queries[r][a] * key);
  }
#pragma GCC unroll 4
  for (int r = 0; r < Rows; ++r) store(scores[r], -2 * sums[r]);
}

Vec exact_scores(const Real* query, const Real* strip, const Real* v, Index width) {
  Vec sum{}, lost{};  // Kahan's sum: one large term must not round away the others
  for (Index a = 0; a < width; ++a) {
    const Vec term = v[a] * tanh(query[a] + load(strip + a * kLanes)) + lost;
    const Vec next = sum + term;
    lost = term - (next - sum);
    sum = next;
  }
  return sum;
}

struct ScoreGrads {
  Matrix scores, queries, keys;
  Real* v;
};

// Here the vectors run along the attention width, so that no sum crosses lanes.
//
// A query's score gradients sum to zero, so any constant may stand for the 1 in its 1 - tanh².
// `level` is the one that leaves less to cancel: 0 for small inputs, else 1. Likewise v's
// gradient may take tanh(q + k) - tanh(q), which is tanh(k) (1 - tanh(q + k) tanh(q)).
template <int Rows, bool Factored>
void scores_backward(Matrix queries, Matrix keys, Index count, const Real* v, Index width,
                     Real level, ScoreGrads grads) {
  const bool centred = !Factored && level == 0;
  each_vector(width, [&](Index a, auto lanes) {
    const Vec scale = load(v + a, lanes);
    Vec query[Rows], alone[Rows], query_sums[Rows] = {}, v_sums[Rows] = {};
#pragma GCC unroll 4
    for (int r = 0; r < Rows; ++r) {
      query[r] = load(queries[r] + a, lanes) * (Factored ? Real{0.5} : Real{1});
      alone[r] = centred ? tanh(query[r]) : Vec{};
    }
    for (Index j = 0; j < count; ++j) {
      const Vec key = load(keys[j] + a, lanes);
      const Vec bent_key = centred ? tanh(key) : Vec{};
      Vec key_sum{};
#pragma GCC unroll 4
      for (int r = 0; r < Rows; ++r) {
        const Vec t = Factored ? 1 - reciprocal(Real{0.5} + query[r] * key) : tanh(query[r] + key);
        const Vec grad = splat(grads.scores[r][j]);
        v_sums[r] += grad * (centred ? bent_key * (1 - t * alone[r]) : t);
        query_sums[r] += grad * (level - t * t);
        key_sum += grad * (1 - t * t);
      }
      store(grads.keys[j] + a, load(grads.keys[j] + a, lanes) + scale * key_sum, lanes);
    }
    Vec v_sum{};
#pragma GCC unroll 4
    for (int r = 0; r < Rows; ++r) {
      store(grads.queries[r] + a, scale * query_sums[r], lanes);
      v_sum += v_sums[r];
    }
    store(grads.v + a, load(grads.v + a, lanes) + v_sum, lanes);
  });
}

// As `scores_backward`, for the query alone and key after key, as keys beyond the cache are best
// read.
template <bool Factored>
void one_query_backward(const Real* query, Matrix keys, Index count, const Real* v, Index width,
                        Real level, const Real* scores_grad, Real* query_grad) {
  clear(query_grad, width);
  for (Index j = 0; j < count; ++j) {
    const Real grad = scores_grad[j], *key = keys[j], *upcoming = keys[j + 4];
    each_vector(width, [&](Index a, auto lanes) {
      __builtin_prefetch(upcoming + a, 0, 2);
      const Vec q = load(query + a, lanes), k = load(key + a, lanes);
      const Vec t = Factored ? 1 - 2 * reciprocal(1 + q * k) : tanh(q + k);
      store(query_grad + a, load(query_grad + a, lanes) + grad * (level - t * t), lanes);
    });
  }
  each_vector(width, [&](Index a, auto lanes) {
    store(query_grad + a, load(query_grad + a, lanes) * load(v + a, lanes), lanes);
  });
}

}  // namespace

Keys::Keys(Scratch& scratch, Index capacity, Weight v) : v_(v.values.data), width_(v.inputs) {
  Real shift = 0;
  for (Index a = 0; a < width_; ++a) {
    shift += v_[a];
    large_v_ |= shift > kLargestShift || shift < -kLargestShift;
  }
  const Index stride = round_up(width_, kLanes);
  factors_ = {take(scratch, capacity * stride), stride};
  plain_strips_ = take(scratch, packed_size(width_, capacity));
  factor_strips_ = take(scratch, packed_size(width_, capacity));
}

void Keys::prepare(Matrix keys, Index count) {
  plain_ = keys;
  count_ = count;
  magnitude_ = magnitude_of(keys, count, width_);
  exponentiate(keys, count, width_, factors_);
  for (Index j = 0; j < count; j += kLanes) {
    const Index rows = min(kLanes, count - j);
    transpose_strip(plain_.from(j), rows, width_, {plain_strips_ + j * width_, kLanes});
    transpose_strip(factors_.from(j), rows, width_, {factor_strips_ + j * width_, kLanes});
  }
}

Real Keys::bound_with(Matrix queries, Index rows) const {
  return magnitude_ + magnitude_of(queries, rows, width_);
}

bool Keys::can_factor(Real bound) const {
  return !large_v_ && magnitude_ >= kSmallestKeys && bound >= kSmallestFactored &&
         bound <= kLargestFactored;
}

void Keys::attend(Matrix queries, Index rows, Matrix factors, Matrix weights) const {
  each_query_tile(rows, [&](Index first, auto tile) {
    constexpr int kRows = decltype(tile)::value;
    if (const Real bound = bound_with(queries.from(first), kRows); can_factor(bound)) {
      exponentiate(queries.from(first), kRows, width_, factors.from(first));
      for (Index j = 0; j < count_; j += kLanes) {
        factored_scores<kRows>(factors.from(first), factor_strips_ + j * width_, v_, width_,
                               bound <= kLargestPaired, weights.from(first, j));
      }
    } else {
      for (Index row = first; row < first + kRows; ++row) {
        for (Index j = 0; j < count_; j += kLanes) {
          store(weights[row] + j,
                exact_scores(queries[row], plain_strips_ + j * width_, v_, width_));
        }
      }
    }
    for (Index row = first; row < first + kRows; ++row) softmax(weights[row], count_);
  });
}

void Keys::backward(Matrix queries, Index rows, Matrix factors, Matrix scores_grad,
                    Matrix queries_grad, Matrix keys_grad, Real* v_grad) const {
  each_query_tile(rows, [&](Index first, auto tile) {
    constexpr int kRows = decltype(tile)::value;
    const ScoreGrads grads{scores_grad.from(first), queries_grad.from(first), keys_grad, v_grad};
    const Real bound = bound_with(queries.from(first), kRows), level = bound < 2 ? 0 : 1;
    if (can_factor(bound)) {
      scores_backward<kRows, true>(factors.from(first), factors_, count_, v_, width_, level, grads);
    } else {
      scores_backward<kRows, false>(queries.from(first), plain_, count_, v_, width_, level, grads);
    }
  });
}

void Keys::factor(Matrix queries, Index rows, Matrix factors) const {
  exponentiate(queries, rows, width_, factors);
}

void Keys::query_backward(Real* query, Real* factors, const Real* scores_grad,
                          Real* query_grad) const {
  const Real bound = bound_with({query, 0}, 1), level = bound < 2 ? 0 : 1;
  if (can_factor(bound)) {
    factor({query, 0}, 1, {factors, 0});
    one_query_backward<true>(factors, factors_, count_, v_, width_, level, scores_grad, query_grad);
  } else {
    one_query_backward<false>(query, plain_, count_, v_, width_, level, scores_grad, query_grad);
  }
}

}  // namespace hybridqa::HYBRIDQA_VARIANT
