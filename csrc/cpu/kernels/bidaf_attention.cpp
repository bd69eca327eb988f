// BiDAF's attention: [p, a, p ∘ a, p ∘ c]. A task is one example, taken a block of words at a time.
// c needs every word's best similarity, so the words are passed twice.
//
// Saved: the weights that pool the passage into c, [B, n, 1]. The rest is computed again.

#include "kernels/activations.h"
#include "kernels/matmul.h"
#include "kernels/ops.h"
#include "kernels/parallel.h"

namespace hybridqa::HYBRIDQA_VARIANT {
namespace {

constexpr Index kWordBlock = 32;

struct Bidaf {
  Sequences passage, question;
  Batch passages, questions;
  Index width;
  int threads;

  explicit Bidaf(const Call& call)
      : passage(as_sequences(call.inputs[0])),
        question(as_sequences(call.inputs[1])),
        passages(as_batch(call.inputs[0], call.inputs[2])),
        questions(as_batch(call.inputs[1], call.inputs[3])),
        width(passage.width),
        threads(threads_to_copy(4 * width * count_words(passages), call.threads)) {}

  Index workers() const { return min(threads, passages.examples); }
};

struct BidafBuffers {
  Real *question, *question_transposed;  // packed
  Real *per_word, *summary;              // [n], and c
  Matrix weights;
};

BidafBuffers take_bidaf_buffers(Scratch& scratch, const Bidaf& op) {
  const Index capacity = op.questions.padded_length;
  return {take(scratch, packed_size(capacity, op.width)),
          take(scratch, packed_size(op.width, capacity)), take(scratch, op.passages.padded_length),
          take(scratch, op.width), take_matrix(scratch, kWordBlock, capacity)};
}

HYBRIDQA_INLINE void multiply_elements(const Real* a, const Real* b, Real* out, Index width) {
  each_vector(width, [&](Index i, auto lanes) {
    store(out + i, load(a + i, lanes) * load(b + i, lanes), lanes);
  });
}

// Fills the real words of `out`, and leaves the passage's weights in `buffers.per_word`.
void bidaf_example(const Bidaf& op, Index example, const BidafBuffers& buffers, Matrix out) {
  const Index width = op.width, length = op.passages.lengths[example];
  const Index count = op.questions.lengths[example];
  const Matrix p = op.passage[example], q = op.question[example];
  if (count == 0) {
    copy(p, out, length, width);
    clear(out.from(0, width), length, 3 * width);
    return clear(buffers.per_word, length);
  }
  const Packed question = pack(q, count, width, buffers.question);
  const Packed transposed = pack_transposed(q, width, count, buffers.question_transposed);
  for (Index first = 0; first < length; first += kWordBlock) {
    const Index rows = min(kWordBlock, length - first);
    multiply(p.from(first), rows, transposed, buffers.weights);
    for (Index i = 0; i < rows; ++i)
      buffers.per_word[first + i] = softmax(buffers.weights[i], count);
    multiply(buffers.weights, rows, question, out.from(first, width));
    for (Index i = first; i < first + rows; ++i) {
      copy(p[i], out[i], width);
      multiply_elements(p[i], out[i] + width, out[i] + 2 * width, width);
    }
  }
  softmax(buffers.per_word, length);
  pool(buffers.per_word, p, length, width, buffers.summary);
  for (Index i = 0; i < length; ++i) {
    multiply_elements(p[i], buffers.summary, out[i] + 3 * width, width);
  }
}

struct BidafGradBuffers : BidafBuffers {
  Real* summary_grad;
  Matrix weights_grad, pooled, pooled_grad;
};

Index first_largest(const Real* row, Index count) {
  Index best = 0;
  for (Index j = 1; j < count; ++j) best = row[j] > row[best] ? j : best;
  return best;
}

// Fills the real words of `p_grad`, and adds to `q_grad`.
void bidaf_example_backward(const Bidaf& op, Index example, const BidafGradBuffers& buffers,
                            const Real* word_weights, Matrix grad, Matrix p_grad, Matrix q_grad) {
  const Index width = op.width, length = op.passages.lengths[example];
  const Index count = op.questions.lengths[example];
  const Matrix p = op.passage[example], q = op.question[example];
  if (count == 0) return copy(grad, p_grad, length, width);

  Real *const c = buffers.summary, *const c_grad = buffers.summary_grad;
  Real* const best_grad = buffers.per_word;
  clear(c_grad, width);
  for (Index i = 0; i < length; ++i) {
    each_vector(width, [&](Index d, auto lanes) {
      const Vec term = load(grad[i] + 3 * width + d, lanes) * load(p[i] + d, lanes);
      store(c_grad + d, load(c_grad + d, lanes) + term, lanes);
    });
  }
  pool(word_weights, p, length, width, c);
  for (Index i = 0; i < length; ++i) best_grad[i] = dot(c_grad, p[i], width);
  softmax_backward(word_weights, best_grad, length);

  const Packed question = pack(q, count, width, buffers.question);
  const Packed transposed = pack_transposed(q, width, count, buffers.question_transposed);
  const Matrix weights = buffers.weights, weights_grad = buffers.weights_grad;
  for (Index first = 0; first < length; first += kWordBlock) {
    const Index rows = min(kWordBlock, length - first);
    Index best[kWordBlock];
    multiply(p.from(first), rows, transposed, weights);
    for (Index i = 0; i < rows; ++i) {
      best[i] = first_largest(weights[i], count);
      softmax(weights[i], count);
    }
    multiply(weights, rows, question, buffers.pooled);
    for (Index i = 0; i < rows; ++i) {
      const Real *g = grad[first + i], *word = p[first + i], weight = word_weights[first + i];
      each_vector(width, [&](Index d, auto lanes) {
        const Vec product_grad = load(g + 2 * width + d, lanes);
        const Vec a_grad = load(g + width + d, lanes) + product_grad * load(word + d, lanes);
        const Vec direct = load(g + d, lanes) + product_grad * load(buffers.pooled[i] + d, lanes) +
                           load(g + 3 * width + d, lanes) * load(c + d, lanes);
        store(buffers.pooled_grad[i] + d, a_grad, lanes);
        store(p_grad[first + i] + d, direct + weight * load(c_grad + d, lanes), lanes);
      });
    }
    multiply(buffers.pooled_grad, rows, transposed, weights_grad);
    for (Index i = 0; i < rows; ++i) {
      softmax_backward(weights[i], weights_grad[i], count);
      weights_grad[i][best[i]] += best_grad[first + i];
    }
    multiply(weights_grad, rows, question, p_grad.from(first), p_grad.from(first));
    add_outer(weights, buffers.pooled_grad, rows, q_grad, count, {0, width});
    add_outer(weights_grad, p.from(first), rows, q_grad, count, {0, width});
  }
}

}  // namespace

void bidaf_attention_forward(const Call& call) {
  Scratch scratch;
  const Bidaf op(call);
  const Sequences out = as_sequences(call.results[0]), saved = as_sequences(call.results[1]);
  const BidafBuffers* buffers =
      take_each(scratch, op.workers(), [&] { return take_bidaf_buffers(scratch, op); });
  for_each_task(op.threads, op.passages.examples, [&](Index example, int worker) {
    bidaf_example(op, example, buffers[worker], out[example]);
    if (call.save)
      copy(buffers[worker].per_word, saved[example].data, op.passages.lengths[example]);
  });
  clear_padding(out, op.passages, call.threads);
  if (call.save) clear_padding(saved, op.passages, call.threads);
}

void bidaf_attention_backward(const Call& call) {
  Scratch scratch;
  const Bidaf op(call);
  const Sequences saved = as_sequences(call.results[1]), grad = as_sequences(call.grads[0]);
  const Sequences p_grad = as_sequences(call.grads[1]), q_grad = as_sequences(call.grads[2]);
  const BidafGradBuffers* buffers = take_each(scratch, op.workers(), [&] {
    return BidafGradBuffers{take_bidaf_buffers(scratch, op), take(scratch, op.width),
                            take_matrix(scratch, kWordBlock, op.questions.padded_length),
                            take_matrix(scratch, kWordBlock, op.width),
                            take_matrix(scratch, kWordBlock, op.width)};
  });
  for_each_task(op.threads, op.passages.examples, [&](Index example, int worker) {
    clear(q_grad[example], op.questions.padded_length, op.width);
    bidaf_example_backward(op, example, buffers[worker], saved[example].data, grad[example],
                           p_grad[example], q_grad[example]);
  });
  clear_padding(p_grad, op.passages, call.threads);
}

}  // namespace hybridqa::HYBRIDQA_VARIANT
