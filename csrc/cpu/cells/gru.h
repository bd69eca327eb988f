// The parts of a GRU, and of the input gate before it, that the recurrent ops share.
//
//   r = σ(i_r + h_r)   z = σ(i_z + h_z)   n = tanh(i_n + r ∘ h_n)   state = n + z ∘ (state - n)
//
// where i and h are the input's and the state's products, biases included. A word saves r, z, n and
// h_n; its previous state is read back from the output.

#pragma once

#include "cells/cell.h"
#include "math/activations.h"

namespace hybridqa::HYBRIDQA_VARIANT {

constexpr Index kSavedPerUnit = 4;

// One word's step. It overwrites `from_state`; `saved` may be null.
inline void gru_step(Index units, const Real* from_input, Real* from_state, Real* state, Real* out,
                     Real* saved) {
  Real* const gates = from_state;
  if (saved) stow(from_state + 2 * units, saved + 3 * units, units);
  // Two loops, because the chain from sigmoid to tanh is too long for iterations to overlap.
  each_vector(2 * units, [&](Index i, auto lanes) {
    store(gates + i, sigmoid(load(from_input + i, lanes) + load(from_state + i, lanes)), lanes);
  });
  each_vector(units, [&](Index i, auto lanes) {
    const Vec r = load(gates + i, lanes), z = load(gates + units + i, lanes);
    const Vec h_n = load(from_state + 2 * units + i, lanes);
    const Vec n = tanh(load(from_input + 2 * units + i, lanes) + r * h_n);
    const Vec next = n + z * (load(state + i, lanes) - n);
    store(state + i, next, lanes);
    store(out + i, next, lanes);
    store(gates + 2 * units + i, n, lanes);
  });
  if (saved) stow(gates, saved, 3 * units);
}

inline CellChunkGrads take_gru_chunk_grads(Scratch& scratch, Index units) {
  return {take_matrix(scratch, kChunkRows, 3 * units), take_matrix(scratch, kChunkRows, 3 * units),
          take_matrix(scratch, kChunkRows, units)};
}

// What a GRU's backward pass reads.
struct GruTrace {
  Sequences out, out_grad, saved;
  bool reverse;
};

// Fills `row` of the products' gradients, given that of `grads.previous`. `state_grad(i, lanes,
// state)` gives a vector of the new state's gradient. `previous_grad` gets what the previous state
// is owed directly, without the part through `from_state`.
template <class StateGrad>
HYBRIDQA_INLINE void gru_gates_backward(Index units, const Real* saved, const StateGrad& state_grad,
                                        Real* previous_grad, const CellChunkGrads& grads,
                                        Index row) {
  Real *from_input = grads.from_input[row], *from_state = grads.from_state[row];
  const Real* previous = grads.previous[row];
  each_vector(units, [&](Index i, auto lanes) {
    const Vec r = load(saved + i, lanes), z = load(saved + units + i, lanes);
    const Vec n = load(saved + 2 * units + i, lanes), h_n = load(saved + 3 * units + i, lanes);
    const Vec gap = load(previous + i, lanes) - n, grad = state_grad(i, lanes, n + z * gap);
    const Vec n_grad = grad * (1 - z) * (1 - n * n);
    const Vec z_grad = grad * gap * z * (1 - z);
    const Vec r_grad = n_grad * h_n * r * (1 - r);
    store(from_input + i, r_grad, lanes);
    store(from_state + i, r_grad, lanes);
    store(from_input + units + i, z_grad, lanes);
    store(from_state + units + i, z_grad, lanes);
    store(from_input + 2 * units + i, n_grad, lanes);
    store(from_state + 2 * units + i, n_grad * r, lanes);
    store(previous_grad + i, grad * z, lanes);
  });
}

// Fills `row` of `grads`. `state_grad` comes in as what later steps owe this word's state, and
// leaves as what the previous state is owed directly.
inline void gru_step_backward(const GruTrace& trace, Word word, bool first_step, Real* state_grad,
                              const CellChunkGrads& grads, Index row) {
  const Index units = trace.out.width;
  const Real* out_grad = trace.out_grad[word];
  Real* previous = grads.previous[row];
  if (first_step) {
    clear(previous, units);
  } else {
    const Index back = trace.reverse ? 1 : -1;
    const Word before{word.example, word.position + back};
    copy(trace.out[before], previous, units);
    expect(trace.saved[before], kSavedPerUnit * units);
    expect(trace.out_grad[before], units);
    expect(trace.out[before] + back * trace.out.word_stride, units);
  }
  const auto owed = [&](Index i, auto lanes, Vec) {
    return load(state_grad + i, lanes) + load(out_grad + i, lanes);
  };
  gru_gates_backward(units, trace.saved[word], owed, state_grad, grads, row);
}

// gated = σ(logits) ∘ x. The logits become the gate.
HYBRIDQA_INLINE void apply_gate(Index width, Real* logits, const Real* x, Real* gated) {
  each_vector(width, [&](Index i, auto lanes) {
    const Vec g = sigmoid(load(logits + i, lanes));
    store(logits + i, g, lanes);
    store(gated + i, g * load(x + i, lanes), lanes);
  });
}

// `grad` comes in as the gated input's gradient, and leaves as x's, without the part through the
// logits.
HYBRIDQA_INLINE void apply_gate_backward(Index width, const Real* x, const Real* gate, Real* grad,
                                         Real* logits_grad) {
  each_vector(width, [&](Index i, auto lanes) {
    const Vec g = load(gate + i, lanes), direct = load(grad + i, lanes) * g;
    store(grad + i, direct, lanes);
    store(logits_grad + i, direct * load(x + i, lanes) * (1 - g), lanes);
  });
}

}  // namespace hybridqa::HYBRIDQA_VARIANT
