// The gated-attention GRU: what its forward and backward passes share.
//
// As a rule each thread takes a part of the batch through the whole recurrence, alone. When the
// weights outgrow a core's cache and a thread would have few rows to use them on, all threads work
// on the same rows as one crew: each takes some columns of the large products, and some rows of the
// rest, and they meet three times a step. A lone thread runs the same code, as a crew of one.
// If it has the only example, then in the forward pass a helper takes half of its products.
//
// Time goes a chunk at a time. The passage's products, and the weights' gradients, are taken once
// a chunk.
//
// Saved: the question's keys [B, m, A], and for each word the GRU's gates, the input gate, the
// context and the query, [B, n, 4S + (P + Q) + Q + A]. Attention weights are computed again.

#pragma once

#include "cells/gru.h"
#include "math/scores.h"
#include "ops/recurrence.h"

namespace hybridqa::HYBRIDQA_VARIANT {

// The inputs, or their gradients.
struct GatedInputs {
  Sequences passage, question;
  Weight w_passage, w_question, w_state, v, w_gate;
  Cell gru;
  Weight bias;
};

inline GatedInputs as_gated_inputs(const Arrays& arrays) {
  return {as_sequences(arrays["passage"]), as_sequences(arrays["question"]),
          as_weight(arrays["w_passage"]),  as_weight(arrays["w_question"]),
          as_weight(arrays["w_state"]),    as_weight(arrays["v"]),
          as_weight(arrays["w_gate"]),     as_cell(arrays),
          as_weight(arrays.find("bias"))};
}

struct GatedSaved {
  Sequences cell, gate, context, query;
};

// The weights as one of the two passes multiplies by them.
struct GatedPacked {
  Packed passage, state, gate_passage, gate_context, weight_ih, weight_hh;
};

struct GatedOp : GatedInputs {
  Batch passages, questions;
  Sequences out;
  GatedSaved saved{};
  bool reverse;
  Index joined, units, narrow;  // P + Q, S and A
  int threads;
  bool one_crew, helped;
  Parts parts;

  GatedOp(Scratch& scratch, const Call& call)
      : GatedInputs(as_gated_inputs(call.inputs)),
        passages(as_batch(call.inputs["passage"], call.inputs["passage_lengths"])),
        questions(as_batch(call.inputs["question"], call.inputs["question_lengths"])),
        out(as_sequences(call.results["out"])),
        reverse(call.flags.find("reverse")),
        joined(w_gate.inputs),
        units(out.width),
        narrow(v.inputs) {
    if (call.save) {
      const Sequences all = as_sequences(call.results["steps"]);
      const Index cell = kSavedPerUnit * units;
      saved = {all.columns(0, cell), all.columns(cell, joined),
               all.columns(cell + joined, question.width), all.columns(all.width - narrow, narrow)};
    }
    constexpr Index kCacheBytes = 1 << 20, kAmpleRows = 32, kHelpedBytes = 1 << 18;
    const Index loop_weights = 3 * units * (joined + units) + joined * question.width;
    threads = threads_to_multiply(1.0 * count_words(passages) * loop_weights, call.threads);
    const Index loop_bytes = loop_weights * Index{sizeof(Real)};
    one_crew = loop_bytes > kCacheBytes && passages.examples < kAmpleRows * threads;
    parts = deal_examples(scratch, passages, one_crew ? 1 : threads);
    helped = !one_crew && parts.count == 1 && parts.list[0].count == 1 && loop_bytes > kHelpedBytes;
  }

  template <class Pack>
  GatedPacked pack_weights(Scratch& scratch, const Pack& pack) const {
    return {pack(scratch, w_passage, threads),
            pack(scratch, w_state, threads),
            pack(scratch, w_gate.columns(0, passage.width), threads),
            pack(scratch, w_gate.columns(passage.width, question.width), threads),
            pack(scratch, gru.weight_ih, threads),
            pack(scratch, gru.weight_hh, threads)};
  }

  // The keys of each example in a group.
  Keys* take_keys(Scratch& scratch) const {
    return take_each(scratch, largest_group(parts),
                     [&] { return Keys(scratch, questions.padded_length, v); });
  }

  // Calls `body(walk, part, crew)` for each group, on every thread of its crew.
  template <class Body>
  void for_each_group(const Body& body) const {
    walk_groups(parts, passages, reverse, one_crew, threads, body);
  }
};

}  // namespace hybridqa::HYBRIDQA_VARIANT
