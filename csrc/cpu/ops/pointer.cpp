// All that the pointer network does with its wide input, in one pass each way: the dropout, the
// keys, the start's logits, and the input pooled by their softmax, which runs as the words come.
//
// Saved: nothing.

#include "ops/pointer.h"

#include "math/activations.h"
#include "math/matmul.h"
#include "math/parallel.h"
#include "ops/ops.h"

namespace hybridqa::HYBRIDQA_VARIANT {
namespace {

constexpr Index kPointerBlock = 48;

Pointing as_pointing(const Call& call) {
  const Arrays &in = call.inputs, &results = call.results;
  return {as_joined(in, call),
          as_batch(in["first"], in["lengths"]),
          as_weight(in["w_passage"]),
          as_weight(in["v"]),
          as_weight(in["query"]).values,
          as_sequences(results["keys"]),
          as_weight(results["start"]).values,
          as_weight(results["pooled"]).values};
}

int pointer_threads(const Pointing& op, int threads) {
  return threads_to_multiply(1.0 * count_words(op.batch) * op.passage.width() * op.v.inputs,
                             threads);
}

// Calls `body(first, rows)` with each block of an example's words in `block`.
template <class Body>
void for_each_block(const Pointing& op, Index example, Matrix block, const Body& body) {
  const Index length = op.batch.lengths[example];
  for (Index first = 0; first < length; first += kPointerBlock) {
    const Index rows = min(kPointerBlock, length - first);
    for (Index i = 0; i < rows; ++i) op.passage.read({example, first + i}, block[i]);
    body(first, rows);
  }
}

}  // namespace

Real pointer_score(const Real* key, const Real* query, Weight v) {
  Vec sums{};
  each_vector(v.inputs, [&](Index a, auto lanes) {
    sums += load(v.values[0] + a, lanes) * tanh(load(key + a, lanes) + load(query + a, lanes));
  });
  return sum_of(sums);
}

void pointer_forward(const Pointing& op, int threads) {
  Scratch scratch;
  threads = pointer_threads(op, threads);
  const Index width = op.passage.width();
  const Packed w_passage = pack_for_forward(scratch, op.w_passage, threads);
  // The row after the block is the mean of the earlier blocks, pooled like one more word.
  const Matrix* blocks = take_each(scratch, min(threads, op.batch.examples),
                                   [&] { return take_matrix(scratch, kPointerBlock + 1, width); });
  for_each_task(threads, op.batch.examples, [&](Index example, int worker) {
    const Matrix block = blocks[worker], keys = op.keys[example];
    Real *start = op.start[example], *pooled = op.pooled[example];
    Real top = -kInfinity, total = 0;
    clear(pooled, width);
    for_each_block(op, example, block, [&](Index first, Index rows) {
      multiply(block, rows, w_passage, keys.from(first));
      const Real earlier_top = top;
      for (Index i = first; i < first + rows; ++i) {
        start[i] = pointer_score(keys[i], op.query[example], op.v);
        top = start[i] > top ? start[i] : top;
      }
      Real weights[kPointerBlock + 1];
      each_vector(rows, [&](Index i, auto lanes) {
        store(weights + i, exp(load(start + first + i, lanes) - top), lanes);
      });
      total = weights[rows] = total * exp(splat(earlier_top - top))[0];
      for (Index i = 0; i < rows; ++i) total += weights[i];
      for (Index i = 0; i <= rows; ++i) weights[i] /= total;
      copy(pooled, block[rows], width);
      pool(weights, block, rows + 1, width, pooled);
    });
  });
}

void pointer_forward(const Call& call) {
  const Pointing op = as_pointing(call);
  pointer_forward(op, call.threads);
  clear_padding(op.keys, op.batch, call.threads);
  for (Index example = 0; example < op.batch.examples; ++example) {
    for (Index i = op.batch.lengths[example]; i < op.batch.padded_length; ++i) {
      op.start[example][i] = kLowest;
    }
  }
}

void pointer_backward(const Call& call) {
  Scratch scratch;
  const Pointing op = as_pointing(call);
  const int threads = pointer_threads(op, call.threads);
  const Index width = op.passage.width(), narrow = op.v.inputs;
  const Index longest = max(op.batch.padded_length, max(width, narrow));
  Real* const zeros = take(scratch, longest);
  clear(zeros, longest);
  const auto upstream = [&](const char* name) {
    const Array* given = call.upstream.find(name);
    return given ? as_sequences(*given) : Sequences{zeros, 0, 0, 0};
  };
  const Sequences keys_grad = upstream("keys");
  const Matrix start_grad = upstream("start")[0], pooled_grad = upstream("pooled")[0];
  const Joined passage_grad = as_joined(call.grads, call);
  const Matrix query_grad = as_weight(call.grads["query"]).values;
  clear(query_grad, op.batch.examples, narrow);

  const Packed w_passage = pack_for_backward(scratch, op.w_passage, threads);
  const Parts parts = deal_examples(scratch, op.batch, threads == 1 ? 1 : 2 * threads);
  const PartialSums w_sums(scratch, as_weight(call.grads["w_passage"]), parts.count, threads);
  const PartialSums v_sums(scratch, as_weight(call.grads["v"]), parts.count, 1);
  struct Buffers {
    Matrix block, key_grads;
    Real* weights;
  };
  const Buffers* buffers = take_each(scratch, min(threads, parts.count), [&] {
    return Buffers{take_matrix(scratch, kPointerBlock, width),
                   take_matrix(scratch, kPointerBlock, narrow),
                   take(scratch, op.batch.padded_length)};
  });

  const auto run = [&](Index example, Index part, const Buffers& own) {
    const Index length = op.batch.lengths[example];
    copy(op.start[example], own.weights, length);
    softmax(own.weights, length);
    const Real *from_pooled = pooled_grad[example], *query = op.query[example];
    const Real mean = dot(op.pooled[example], from_pooled, width);
    Real *v_grad = v_sums[part].data, *to_query = query_grad[example];
    for_each_block(op, example, own.block, [&](Index first, Index rows) {
      for (Index i = 0; i < rows; ++i) {
        const Word word{example, first + i};
        const Real grad = start_grad[example][first + i] +
                          own.weights[first + i] * (dot(own.block[i], from_pooled, width) - mean);
        each_vector(narrow, [&](Index a, auto lanes) {
          const Vec t = tanh(load(op.keys[word] + a, lanes) + load(query + a, lanes));
          const Vec inner = grad * load(op.v.values[0] + a, lanes) * (1 - t * t);
          store(v_grad + a, load(v_grad + a, lanes) + grad * t, lanes);
          store(to_query + a, load(to_query + a, lanes) + inner, lanes);
          store(own.key_grads[i] + a, load(keys_grad[word] + a, lanes) + inner, lanes);
        });
      }
      w_sums.add_outer(part, own.key_grads, own.block, rows, {0, width});
      multiply(own.key_grads, rows, w_passage, own.block);
      for (Index i = 0; i < rows; ++i) {
        add_scaled(own.weights[first + i], from_pooled, own.block[i], width);
        passage_grad.write(own.block[i], {example, first + i});
      }
    });
  };
  for_each_task(threads, parts.count, [&](Index part, int worker) {
    const Group group = parts.list[part];
    for (Index i = 0; i < group.count; ++i) run(group.examples[i], part, buffers[worker]);
  });
  w_sums.finish();
  v_sums.finish();
  clear_padding(passage_grad.first, op.batch, call.threads);
  clear_padding(passage_grad.second, op.batch, call.threads);
}

}  // namespace hybridqa::HYBRIDQA_VARIANT
