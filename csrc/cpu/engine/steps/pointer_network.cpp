// The whole pointer network, as in hybridqa/nn/pointer.py. `out` gets each word's two logits.

#include "cells/gru.h"
#include "engine/steps/table.h"
#include "ops/pointer.h"

namespace hybridqa::HYBRIDQA_VARIANT {

void pointer_network(const Call& call) {
  Scratch scratch;
  const Arrays& in = call.inputs;
  const Sequences x = as_sequences(in["x"]), question = as_sequences(in["question"]);
  const Sequences pool_keys = as_sequences(in["pool_keys"]);
  const Batch batch = as_batch(in["x"], in["lengths"]);
  const Batch questions = as_batch(in["question"], in["question_lengths"]);
  const Weight v = as_weight(in["v"]), r = as_weight(in["r"]);
  const Cell gru = as_cell(in);
  const Index examples = batch.examples, units = question.width;
  const auto rows = [&](Index width) { return take_matrix(scratch, examples, width); };
  const auto product = [&](Matrix left, Weight weight, Weight bias = {}) {
    const Matrix out = rows(weight.outputs);
    multiply(left, examples, pack_for_forward(scratch, weight, 1), out, in_every_row(bias));
    return out;
  };

  const Matrix state = rows(units);
  Real* weights = take(scratch, questions.padded_length);
  for (Index i = 0; i < examples; ++i) {
    const Index count = questions.lengths[i];
    for (Index j = 0; j < count; ++j) weights[j] = pointer_score(pool_keys[i][j], r.values[0], v);
    softmax(weights, count);
    pool(weights, question[i], count, units, state[i]);
  }
  const Weight w_state = as_weight(in["w_state"]);
  const Pointing op{{x},
                    batch,
                    as_weight(in["w_passage"]),
                    v,
                    product(state, w_state),
                    take_sequences(scratch, batch, v.inputs),
                    rows(batch.padded_length),
                    rows(x.width)};
  pointer_forward(op, 1);

  const Matrix from_input = product(op.pooled, gru.weight_ih, gru.bias_ih);
  const Matrix from_state = product(state, gru.weight_hh, gru.bias_hh);
  for (Index i = 0; i < examples; ++i) {
    gru_step(units, from_input[i], from_state[i], state[i], state[i], nullptr);
  }
  const Matrix query = product(state, w_state);
  each_example(call, [&](Matrix, Matrix out, Index words, Index i) {
    for (Index t = 0; t < words; ++t) {
      out[t][0] = op.start[i][t];
      out[t][1] = pointer_score(op.keys[i][t], query[i], v);
    }
  });
}

}  // namespace hybridqa::HYBRIDQA_VARIANT
