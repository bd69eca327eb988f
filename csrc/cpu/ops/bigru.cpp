// A task is one direction of one part of the batch, so two threads take a direction each and never
// meet. It goes through time a chunk at a time: the input's product, and in the backward pass the
// weights' gradients, are taken once a chunk, while its rows are still in the cache.
//
// Saved: each direction's gates, [B, n, 8H].

#include "ops/bigru.h"

#include "ops/ops.h"

namespace hybridqa::HYBRIDQA_VARIANT {
namespace {

// Two tasks for each part, and the same number of tasks for every thread.
Parts deal_to_directions(Scratch& scratch, Batch batch, int threads) {
  return deal_examples(scratch, batch, threads % 2 == 0 ? threads / 2 : threads);
}

int bigru_threads(const BiGru& op, int threads) {
  const Index terms_per_word = 3 * op.out.width * (op.x.width + op.out.width / 2);
  return threads_to_multiply(1.0 * count_words(op.batch) * terms_per_word, threads);
}

Sequences half_of(Sequences both, Index direction) {
  return both.columns(direction * both.width / 2, both.width / 2);
}

struct PackedGru {
  Packed weight_ih, weight_hh;
};

template <class Pack>
PackedGru pack_gru(Scratch& scratch, const Cell& gru, const Pack& pack, int threads) {
  return {pack(scratch, gru.weight_ih, threads), pack(scratch, gru.weight_hh, threads)};
}

BiGru as_bigru(const Call& call) {
  const Arrays& in = call.inputs;
  return {as_sequences(in["x"]), as_batch(in["x"], in["lengths"]), as_both_grus(in),
          as_sequences(call.results["out"]), as_sequences(call.results["gates"])};
}

}  // namespace

void bigru_forward(const BiGru& op, bool save, int threads) {
  Scratch scratch;
  threads = bigru_threads(op, threads);
  const Index units = op.out.width / 2;
  const Cell grus[] = {op.weights.forward, op.weights.backward};
  const PackedGru packed[] = {pack_gru(scratch, grus[0], pack_for_forward, threads),
                              pack_gru(scratch, grus[1], pack_for_forward, threads)};
  const Parts parts = deal_to_directions(scratch, op.batch, threads);
  struct Buffers {
    Matrix x, from_input, from_state, state;
  };
  const Buffers* buffers = take_each(scratch, min(threads, 2 * parts.count), [&] {
    return Buffers{
        take_matrix(scratch, kChunkRows, op.x.width), take_matrix(scratch, kChunkRows, 3 * units),
        take_matrix(scratch, kGroupSize, 3 * units), take_matrix(scratch, kGroupSize, units)};
  });

  for_each_task(threads, 2 * parts.count, [&](Index task, int worker) {
    const Index direction = task % 2;
    const Group part = parts.list[task / 2];
    const auto [x, from_input, from_state, state] = buffers[worker];
    const auto [weight_ih, weight_hh] = packed[direction];
    const Sequences out = half_of(op.out, direction);
    const Sequences saved = save ? half_of(op.saved, direction) : Sequences{};
    for (Index group = 0; group < count_groups(part); ++group) {
      const Walk walk{group_of(part, group), op.batch.lengths, direction == 1};
      clear(state, walk.group.count, units);
      for (Chunk chunk{}; next_chunk(walk, chunk);) {
        gather(op.x, {chunk.words, chunk.rows}, x);
        multiply(x, chunk.rows, weight_ih, from_input, in_every_row(grus[direction].bias_ih));
        for (Index step = 0; step < chunk.steps; ++step) {
          const Index first = chunk.first_row[step], rows = chunk.first_row[step + 1] - first;
          multiply(state, rows, weight_hh, from_state, in_every_row(grus[direction].bias_hh));
          for (Index slot = 0; slot < rows; ++slot) {
            const Word word = chunk.words[first + slot];
            const Index way = walk.reverse ? -1 : 1;
            if (rows > 1) expect(op.x[word] + way * chunk.steps * op.x.word_stride, op.x.width);
            expect(out[word] + way * out.word_stride, units);
            gru_step(units, from_input[first + slot], from_state[slot], state[slot], out[word],
                     save ? saved[word] : nullptr);
          }
        }
      }
    }
  });
  clear_padding(op.out, op.batch, threads);
  if (save) clear_padding(op.saved, op.batch, threads);
}

void bigru_backward(const BiGru& op, Sequences out_grad, const Sequences (&x_grads)[2],
                    const BothGrus& weight_grads, int threads) {
  Scratch scratch;
  threads = bigru_threads(op, threads);
  const Index units = op.out.width / 2;
  const PackedGru packed[] = {pack_gru(scratch, op.weights.forward, pack_for_backward, threads),
                              pack_gru(scratch, op.weights.backward, pack_for_backward, threads)};
  const Parts parts = deal_to_directions(scratch, op.batch, threads);
  const CellSums sums[] = {{scratch, weight_grads.forward, parts.count, threads},
                           {scratch, weight_grads.backward, parts.count, threads}};
  struct Buffers {
    Matrix x, state_grad;
    CellChunkGrads grads;
  };
  const Buffers* buffers = take_each(scratch, min(threads, 2 * parts.count), [&] {
    return Buffers{take_matrix(scratch, kChunkRows, op.x.width),
                   take_matrix(scratch, kGroupSize, units), take_gru_chunk_grads(scratch, units)};
  });

  for_each_task(threads, 2 * parts.count, [&](Index task, int worker) {
    const Index direction = task % 2;
    const Group part = parts.list[task / 2];
    const auto [x, state_grad, grads] = buffers[worker];
    const auto [weight_ih, weight_hh] = packed[direction];
    const GruTrace trace{half_of(op.out, direction), half_of(out_grad, direction),
                         half_of(op.saved, direction), direction == 1};
    for (Index group = 0; group < count_groups(part); ++group) {
      const Walk walk{group_of(part, group), op.batch.lengths, trace.reverse};
      clear(state_grad, walk.group.count, units);
      for (Chunk chunk{}; previous_chunk(walk, chunk);) {
        for (Index step = chunk.steps - 1; step >= 0; --step) {
          const Index first = chunk.first_row[step], rows = chunk.first_row[step + 1] - first;
          for (Index slot = 0; slot < rows; ++slot) {
            expect(op.x[chunk.words[first + slot]], op.x.width);
            expect(x_grads[direction][chunk.words[first + slot]], op.x.width);
            gru_step_backward(trace, chunk.words[first + slot], chunk.first_step + step == 0,
                              state_grad[slot], grads, first + slot);
          }
          multiply(grads.from_state.from(first), rows, weight_hh, state_grad, state_grad);
        }
        const Words words{chunk.words, chunk.rows};
        gather(op.x, words, x);
        sums[direction].add_chunk(grads, x, chunk.rows, task / 2, {0, op.x.width}, {0, 1});
        multiply(grads.from_input, chunk.rows, weight_ih, x);
        scatter(x, words, x_grads[direction]);
      }
    }
  });
  for (const CellSums& sum : sums) sum.finish();
}

void bigru_forward(const Call& call) { bigru_forward(as_bigru(call), call.save, call.threads); }

void bigru_backward(const Call& call) {
  Scratch scratch;
  const BiGru op = as_bigru(call);
  const Sequences x_grads[] = {as_sequences(call.grads["x"]),
                               take_sequences(scratch, op.batch, op.x.width)};
  bigru_backward(op, as_sequences(call.upstream["out"]), x_grads, as_both_grus(call.grads),
                 call.threads);
  const int threads = threads_to_copy(count_words(op.batch) * op.x.width, call.threads);
  for_each_task(threads, op.batch.examples, [&](Index example, int) {
    add(x_grads[1][example], x_grads[0][example], op.batch.lengths[example], op.x.width);
  });
  clear_padding(x_grads[0], op.batch, call.threads);
}

}  // namespace hybridqa::HYBRIDQA_VARIANT
