// Typed views of the caller's tensors and of scratch memory, and copies between them.

#pragma once

#include "math/simd.h"
#include "runtime/schedule.h"

namespace hybridqa::HYBRIDQA_VARIANT {

struct Matrix {
  Real* data;
  Index stride;

  Real* operator[](Index row) const { return data + row * stride; }
  Matrix from(Index row, Index column = 0) const { return {data + row * stride + column, stride}; }
};

// [examples, words, width]
struct Sequences {
  Real* data;
  Index example_stride, word_stride, width;

  Matrix operator[](Index example) const { return {data + example * example_stride, word_stride}; }
  Real* operator[](Word word) const { return (*this)[word.example][word.position]; }
  Sequences columns(Index first, Index count) const {
    return {data + first, example_stride, word_stride, count};
  }
};

// [outputs, inputs], as in nn.Linear. A vector is one row.
struct Weight {
  Matrix values;
  Index outputs, inputs;
  Products products = Products::kPlain;
  const Prepared* prepared = nullptr;

  Weight columns(Index first, Index count) const {
    return {values.from(0, first), outputs, count, products, prepared};
  }
  Weight rows(Index first, Index count) const {
    return {values.from(first), count, inputs, products, prepared};
  }
};

inline Sequences as_sequences(const Array& array) {
  return {static_cast<Real*>(array.data), array.stride[0], array.stride[1], array.size[2]};
}

inline Weight as_weight(const Array& array) {
  return {{static_cast<Real*>(array.data), array.stride[1]},
          array.size[1],
          array.size[2],
          array.products,
          array.prepared};
}

// An optional weight that is left out has no data.
inline Weight as_weight(const Array* array) { return array ? as_weight(*array) : Weight{}; }

inline Batch as_batch(const Array& sequences, const Array& lengths) {
  return {sequences.size[0], sequences.size[1], static_cast<const Index*>(lengths.data)};
}

inline Index size(Range range) { return range.end - range.begin; }

template <class T = Real>
T* take(Scratch& scratch, Index count) {
  return static_cast<T*>(scratch.take(count * sizeof(T)));
}

// `count` things, each made by `make()`: a set of buffers for each worker, as a rule.
template <class Make>
auto take_each(Scratch& scratch, Index count, const Make& make) {
  auto* things = take<decltype(make())>(scratch, count);
  for (Index i = 0; i < count; ++i) things[i] = make();
  return things;
}

// Rows are an odd number of cache lines apart, so that a column spreads over all the cache's sets.
inline Matrix take_matrix(Scratch& scratch, Index rows, Index columns) {
  const Index stride = (ceil_div(columns, kLine) | 1) * kLine;
  return {take(scratch, rows * stride), stride};
}

inline Sequences take_sequences(Scratch& scratch, Batch batch, Index width) {
  const Index example = batch.padded_length * width;
  return {take(scratch, batch.examples * example), example, width, width};
}

HYBRIDQA_INLINE void copy(const Real* from, Real* to, Index width) {
  each_vector(width, [&](Index i, auto lanes) { store(to + i, load(from + i, lanes), lanes); });
}

// A copy that nothing reads for long. It passes the cache by, and does not first fetch `to`.
HYBRIDQA_INLINE void stow(const Real* from, Real* to, Index width) {
#ifdef __AVX2__
  if (reinterpret_cast<std::uintptr_t>(to) % 64 == 0 && width % kLine == 0) {
    for (Index i = 0; i < width; i += kLanes) stream(to + i, load(from + i));
    return;
  }
#endif
  copy(from, to, width);
}

// Starts to fetch a row that a later step will read or write.
HYBRIDQA_INLINE void expect(const Real* row, Index width) {
  for (Index i = 0; i < width; i += kLine) __builtin_prefetch(row + i, 0, 2);
}

HYBRIDQA_INLINE void add(const Real* from, Real* to, Index width) {
  each_vector(width, [&](Index i, auto lanes) {
    store(to + i, load(to + i, lanes) + load(from + i, lanes), lanes);
  });
}

HYBRIDQA_INLINE void add_scaled(Real scale, const Real* from, Real* to, Index width) {
  each_vector(width, [&](Index i, auto lanes) {
    store(to + i, load(to + i, lanes) + scale * load(from + i, lanes), lanes);
  });
}

HYBRIDQA_INLINE void scale(Real factor, Real* x, Index width) {
  each_vector(width,
              [&](Index i, auto lanes) { store(x + i, factor * load(x + i, lanes), lanes); });
}

inline void clear(Real* to, Index width) { std::memset(to, 0, width * sizeof(Real)); }

inline void clear(Matrix to, Index rows, Index width) {
  for (Index i = 0; i < rows; ++i) clear(to[i], width);
}

inline void copy(Matrix from, Matrix to, Index rows, Index width) {
  for (Index i = 0; i < rows; ++i) copy(from[i], to[i], width);
}

inline void add(Matrix from, Matrix to, Index rows, Index width) {
  for (Index i = 0; i < rows; ++i) add(from[i], to[i], width);
}

inline void gather(Sequences from, Words words, Matrix to) {
  for (Index i = 0; i < words.count; ++i) copy(from[words.list[i]], to[i], from.width);
}

inline void scatter(Matrix from, Words words, Sequences to) {
  for (Index i = 0; i < words.count; ++i) copy(from[i], to[words.list[i]], to.width);
}

}  // namespace hybridqa::HYBRIDQA_VARIANT
