// A task is one example. In the backward pass each thread then sums the gradients of some of the
// table's rows, in the words' order.
//
// Saved: the cosines, [B, n, m].

#include "ops/word_inputs.h"

#include "math/activations.h"
#include "math/matmul.h"
#include "math/parallel.h"
#include "ops/ops.h"

namespace hybridqa::HYBRIDQA_VARIANT {
namespace {

constexpr Index kMatches = 3, kCosineBlock = 48;
constexpr Index kAhead = 4;  // words, whose rows lie anywhere in the tables
constexpr Real kSharpness = 10, kCosineScale = 2, kUnlike = -1e3;

struct AlignmentBuffers {
  Matrix rows, cosines;
  Matrix weights[2];  // of each side's words over the other's
  Real* packed;
};

const AlignmentBuffers* take_alignment(Scratch& scratch, const WordInputs& op, int threads) {
  const Batch passages = op.sides[0].batch;
  const Index n = passages.padded_length, m = op.sides[1].batch.padded_length;
  const Index size = op.directions.inputs;
  return take_each(scratch, min(threads, passages.examples), [&] {
    if (!op.directions.values.data) return AlignmentBuffers{};
    const Index packed = max(packed_size(size, m), packed_size(max(n, m), op.table.inputs));
    return AlignmentBuffers{take_matrix(scratch, max(kCosineBlock, m), size),
                            take_matrix(scratch, n, m),
                            {take_matrix(scratch, n, m), take_matrix(scratch, m, n)},
                            take(scratch, packed)};
  });
}

int word_threads(const WordInputs& op, int threads) {
  return threads_to_copy(count_words(op.sides[0].batch) * op.sides[0].out.width, threads);
}

void write_flags(const WordInputs& op, Index example) {
  const Texts &passage = op.sides[0], &question = op.sides[1];
  const Index column = op.table.inputs;
  for (const Texts& side : op.sides) {
    for (Index i = 0; i < side.batch.lengths[example]; ++i) {
      const Index* spelling = op.spellings + side[example][i] * kFlags;
      Real* flags = side.out[example][i] + column;
      for (Index f = 0; f < kFlags; ++f) flags[f] = f >= kMatches && spelling[f] != 0;
    }
  }
  for (Index i = 0; i < passage.batch.lengths[example]; ++i) {
    const Index* one = op.spellings + passage[example][i] * kFlags;
    for (Index j = 0; j < question.batch.lengths[example]; ++j) {
      const Index* other = op.spellings + question[example][j] * kFlags;
#pragma GCC unroll 3
      for (Index f = 0; f < kMatches; ++f) {
        if (one[f] != other[f]) continue;
        passage.out[example][i][column + f] = question.out[example][j][column + f] = 1;
      }
    }
  }
}

void find_cosines(const WordInputs& op, Index example, const AlignmentBuffers& own,
                  Matrix cosines) {
  const Index n = op.sides[0].batch.lengths[example], m = op.sides[1].batch.lengths[example];
  const Index size = op.directions.inputs;
  const auto fetch = [&](const Index* ids, Index count) {
    for (Index i = 0; i < count; ++i) {
      if (i + kAhead < count) expect(op.directions.values[ids[i + kAhead]], size);
      copy(op.directions.values[ids[i]], own.rows[i], size);
    }
  };
  fetch(op.sides[1][example], m);
  const Packed question = pack_transposed(own.rows, size, m, own.packed);
  for (Index first = 0; first < n; first += kCosineBlock) {
    const Index rows = min(kCosineBlock, n - first);
    fetch(op.sides[0][example] + first, rows);
    multiply(own.rows, rows, question, cosines.from(first));
  }
}

// Fills `own.weights`, and calls `best(side, word, cosine)`.
template <class Best>
void weigh_cosines(Matrix cosines, Index n, Index m, const AlignmentBuffers& own,
                   const Best& best) {
  copy(cosines, own.weights[0], n, m);
  for (Index i = 0; i < n; i += kLanes) {
    transpose_strip(cosines.from(i), min(kLanes, n - i), m, own.weights[1].from(0, i));
  }
  for (Index side = 0; side < 2; ++side) {
    const Index words = side == 0 ? n : m, others = n + m - words;
    for (Index i = 0; i < words; ++i) {
      Real* row = own.weights[side][i];
      each_vector(others, [&](Index j, auto lanes) {
        store(row + j, kSharpness * load(row + j, lanes), lanes);
      });
      best(side, i, others ? softmax(row, others) / kSharpness : kUnlike);
    }
  }
}

// out = weights · values + addend
void mix(Matrix weights, Index rows, Matrix values, Index count, Index width, Real* memory,
         Matrix out, Matrix addend = kNothing) {
  if (count > 0) return multiply(weights, rows, pack(values, count, width, memory), out, addend);
  addend.data ? copy(addend, out, rows, width) : clear(out, rows, width);
}

WordInputs as_word_inputs(const Call& call) {
  const Arrays& in = call.inputs;
  const auto side = [&](const char* prefix, const char* name) {
    const Arrays own = in.within(prefix);
    const Array& out = call.results[name];
    return Texts{static_cast<const Index*>(own["ids"].data), as_batch(out, own["lengths"]),
                 Dropout(own.find("mask")), as_sequences(out)};
  };
  const Array* spellings = in.find("spellings");
  return {as_weight(in["table"]),
          as_weight(in.find("directions")),
          spellings ? static_cast<const Index*>(spellings->data) : nullptr,
          {side("passage_", "passage"), side("question_", "question")}};
}

}  // namespace

void word_inputs_forward(const WordInputs& op, Sequences saved, int threads) {
  Scratch scratch;
  threads = word_threads(op, threads);
  const AlignmentBuffers* buffers = take_alignment(scratch, op, threads);
  const Index width = op.table.inputs, column = op.aligned_column();
  for_each_task(threads, op.sides[0].batch.examples, [&](Index example, int worker) {
    const Index lengths[] = {op.sides[0].batch.lengths[example],
                             op.sides[1].batch.lengths[example]};
    const Matrix out[] = {op.sides[0].out[example], op.sides[1].out[example]};
    for (Index side = 0; side < 2; ++side) {
      const Texts& texts = op.sides[side];
      for (Index i = 0; i < lengths[side]; ++i) {
        if (i + kAhead < lengths[side]) expect(op.table.values[texts[example][i + kAhead]], width);
        const Real* vector = op.table.values[texts[example][i]];
        texts.dropout.apply({example, i}, 0, vector, out[side][i], width);
      }
    }
    if (op.spellings) write_flags(op, example);
    if (!op.directions.values.data) return;
    const AlignmentBuffers& own = buffers[worker];
    const Matrix cosines = saved.data ? saved[example] : own.cosines;
    find_cosines(op, example, own, cosines);
    weigh_cosines(cosines, lengths[0], lengths[1], own, [&](Index side, Index i, Real cosine) {
      out[side][i][column] = kCosineScale * cosine;
    });
    for (Index side = 0; side < 2; ++side) {
      mix(own.weights[side], lengths[side], out[1 - side], lengths[1 - side], width, own.packed,
          out[side].from(0, column + 1));
    }
  });
}

void word_inputs_forward(const Call& call) {
  const WordInputs op = as_word_inputs(call);
  const bool save = call.save && op.directions.values.data;
  word_inputs_forward(op, save ? as_sequences(call.results["cosines"]) : Sequences{}, call.threads);
  for (const Texts& side : op.sides) clear_padding(side.out, side.batch, call.threads);
}

void word_inputs_backward(const Call& call) {
  Scratch scratch;
  const WordInputs op = as_word_inputs(call);
  const int threads = word_threads(op, call.threads);
  const Index width = op.table.inputs, examples = op.sides[0].batch.examples;
  Real* const zeros = take(scratch, op.sides[0].out.width);
  clear(zeros, op.sides[0].out.width);
  const auto upstream = [&](const char* name) {
    const Array* given = call.upstream.find(name);
    return given ? as_sequences(*given) : Sequences{zeros, 0, 0, 0};
  };
  const Sequences given[] = {upstream("passage"), upstream("question")};
  Sequences grads[] = {given[0], given[1]};  // of the vectors after dropout

  if (op.directions.values.data) {
    const AlignmentBuffers* buffers = take_alignment(scratch, op, threads);
    const Sequences cosines = as_sequences(call.results["cosines"]);
    for (Index side = 0; side < 2; ++side) {
      grads[side] = take_sequences(scratch, op.sides[side].batch, width);
    }
    for_each_task(threads, examples, [&](Index example, int worker) {
      const AlignmentBuffers& own = buffers[worker];
      const Index lengths[] = {op.sides[0].batch.lengths[example],
                               op.sides[1].batch.lengths[example]};
      weigh_cosines(cosines[example], lengths[0], lengths[1], own, [](Index, Index, Real) {});
      for (Index side = 0; side < 2; ++side) {
        const Index words = lengths[side], others = lengths[1 - side];
        const Matrix mean_grad = given[1 - side][example].from(0, op.aligned_column() + 1);
        copy(given[side][example], grads[side][example], words, width);
        for (Index j = 0; words > 0 && j < others; j += kChunkRows) {
          add_outer(own.weights[1 - side].from(j), mean_grad.from(j), min(kChunkRows, others - j),
                    grads[side][example], words, {0, width});
        }
      }
    });
  }

  const Matrix table_grad = as_weight(call.grads["table"]).values;
  const Matrix dropped = take_matrix(scratch, threads, width);
  for_each_task(threads, threads, [&](Index task, int) {
    constexpr Index kRun = 4;  // frequent words lie together, so threads take short runs in turn
    const auto mine = [&](Index id) { return static_cast<unsigned>(id / kRun) % threads == task; };
    for (Index id = 0; id < op.table.outputs; ++id) {
      if (mine(id)) clear(table_grad[id], width);
    }
    for (Index side = 0; side < 2; ++side) {
      const Texts& texts = op.sides[side];
      for (Index example = 0; example < examples; ++example) {
        for (Index i = 0; i < texts.batch.lengths[example]; ++i) {
          if (!mine(texts[example][i])) continue;
          texts.dropout.apply({example, i}, 0, grads[side][example][i], dropped[task], width);
          add(dropped[task], table_grad[texts[example][i]], width);
        }
      }
    }
  });
}

}  // namespace hybridqa::HYBRIDQA_VARIANT
