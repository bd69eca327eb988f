// Steps for the layers of the network's variants that have no fused op.

#include "cells/lstm.h"
#include "engine/steps/table.h"

namespace hybridqa::HYBRIDQA_VARIANT {

// out = softmax(x · keyᵀ) · value
void dot_attention(const Call& call) {
  constexpr Index kBlock = 48;
  Scratch scratch;
  const Arrays& in = call.inputs;
  const Sequences key = as_sequences(in["key"]), value = as_sequences(in["value"]);
  const Batch keys = as_batch(in["key"], in["key_lengths"]);
  Real* key_memory = take(scratch, packed_size(key.width, keys.padded_length));
  Real* value_memory = take(scratch, packed_size(keys.padded_length, value.width));
  const Matrix weights = take_matrix(scratch, kBlock, keys.padded_length);
  each_example(call, [&](Matrix x, Matrix out, Index words, Index example) {
    const Index count = keys.lengths[example];
    const Packed transposed = pack_transposed(key[example], key.width, count, key_memory);
    const Packed values = pack(value[example], count, value.width, value_memory);
    for (Index first = 0; first < words; first += kBlock) {
      const Index rows = min(kBlock, words - first);
      multiply(x.from(first), rows, transposed, weights);
      for (Index i = 0; i < rows; ++i) softmax(weights[i], count);
      multiply(weights, rows, values, out.from(first));
    }
  });
}

// One direction of an LSTM. x is its input's product.
void lstm(const Call& call) {
  Scratch scratch;
  const Packed weight_hh = pack_for_forward(scratch, as_weight(call.inputs["weight_hh"]), 1);
  const Matrix bias = in_every_row(as_weight(call.inputs["bias_hh"]));
  const Index units = weight_hh.depth;
  const bool reverse = call.flags.find("reverse");
  Real *from_state = take(scratch, 4 * units), *state = take(scratch, 2 * units);
  each_example(call, [&](Matrix x, Matrix out, Index words, Index) {
    clear(state, 2 * units);
    for (Index step = 0; step < words; ++step) {
      const Index t = reverse ? words - 1 - step : step;
      multiply({state, 0}, 1, weight_hh, {from_state, 0}, bias);
      lstm_step(units, x[t], from_state, state + units, state, nullptr);
      copy(state, out[t], units);
    }
  });
}

}  // namespace hybridqa::HYBRIDQA_VARIANT
