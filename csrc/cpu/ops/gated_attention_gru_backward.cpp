// The gated-attention GRU's backward pass. gated_attention_gru.h says how the work is split.

#include "math/linear.h"
#include "ops/gated_attention_gru.h"
#include "ops/ops.h"

namespace hybridqa::HYBRIDQA_VARIANT {
namespace {

// What every part reads, and the gradients that they fill between them.
struct GatedTask {
  const GatedOp& op;
  GatedPacked packed;
  GruTrace trace;
  Sequences keys, keys_grad, passage_grad, question_grad;
  PartialSums v;                                 // by example
  PartialSums w_passage, w_state, w_gate, bias;  // by part, like the GRU's
  CellSums gru;
};

// One part's recurrence. Its crew shares these buffers.
class GatedBackward {
 public:
  GatedBackward(Scratch& scratch, const GatedOp& op, const GatedTask& task)
      : task_(&task),
        keys_(op.take_keys(scratch)),
        cell_grads_(take_gru_chunk_grads(scratch, op.units)),
        joined_(take_matrix(scratch, kChunkRows, op.joined)),
        joined_grad_(take_matrix(scratch, kChunkRows, op.joined)),
        logits_grad_(take_matrix(scratch, kChunkRows, op.joined)),
        query_grad_(take_matrix(scratch, kChunkRows, op.narrow)),
        factors_(take_matrix(scratch, kGroupSize, op.narrow)),
        weights_(take_matrix(scratch, kGroupSize, op.questions.padded_length)),
        weights_grad_(take_matrix(scratch, kGroupSize, op.questions.padded_length)),
        state_grad_(take_matrix(scratch, kGroupSize, op.units)) {}

  void run(const Walk& walk, Index part, Crew crew) const {
    const GatedOp& op = task_->op;
    const GatedPacked& packed = task_->packed;
    const Range slots = rows_for(crew, walk.group.count);
    const Range gate_columns = columns_for(crew, op.joined);
    const Range state_columns = columns_for(crew, op.units);
    const Range context_columns = columns_for(crew, op.question.width);
    for (Index slot = slots.begin; slot < slots.end; ++slot) {
      const Index example = walk.group.examples[slot];
      keys_[slot].prepare(task_->keys[example], op.questions.lengths[example]);
      clear(state_grad_[slot], op.units);
    }
    for (Chunk chunk{}; previous_chunk(walk, chunk);) {
      for (Index step = chunk.steps - 1; step >= 0; --step) {
        const Index first = chunk.first_row[step], rows = chunk.first_row[step + 1] - first;
        const Words words{chunk.words + first, rows};
        const Range mine{slots.begin, min(slots.end, rows)};
        for (Index slot = mine.begin; slot < mine.end; ++slot) {
          const Word word = words.list[slot];
          gru_step_backward(task_->trace, word, chunk.first_step + step == 0, state_grad_[slot],
                            cell_grads_, first + slot);
          const Word next{word.example, word.position + (op.reverse ? 1 : -1)};
          expect(op.passage[next], op.passage.width);
          expect(op.saved.gate[next], op.joined + op.question.width + op.narrow);
          expect(task_->passage_grad[word], op.passage.width);
          copy(op.passage[word], joined_[first + slot], op.passage.width);
          copy(op.saved.context[word], joined_[first + slot] + op.passage.width, op.question.width);
        }
        wait_for(crew);
        multiply(cell_grads_.from_state.from(first), rows, packed.weight_hh, state_grad_,
                 state_grad_, state_columns);
        gate(words, first, gate_columns);
        wait_for(crew);
        const Matrix context_grad = joined_grad_.from(first, op.passage.width);
        multiply(logits_grad_.from(first), rows, packed.gate_context, context_grad, context_grad,
                 context_columns);
        wait_for(crew);
        attend(words, first, mine);
      }
      wait_for(crew);
      finish_chunk({chunk.words, chunk.rows}, part, crew);
      wait_for(crew);
    }
  }

 private:
  void gate(Words words, Index first, Range columns) const {
    multiply(cell_grads_.from_input.from(first), words.count, task_->packed.weight_ih,
             joined_grad_.from(first), kNothing, columns);
    for (Index slot = 0, i = columns.begin; slot < words.count; ++slot) {
      const Index row = first + slot;
      apply_gate_backward(size(columns), joined_[row] + i,
                          task_->op.saved.gate[words.list[slot]] + i, joined_grad_[row] + i,
                          logits_grad_[row] + i);
    }
  }

  // From each context's gradient to the question's, the keys', the query's and so the state's.
  void attend(Words words, Index first, Range slots) const {
    const GatedOp& op = task_->op;
    const auto query_of = [&](Index slot) { return Matrix{op.saved.query[words.list[slot]], 0}; };
    for (Index slot = slots.begin; slot < slots.end; ++slot) {
      keys_[slot].attend(query_of(slot), 1, factors_.from(slot), weights_.from(slot));
    }
    for (Index slot = slots.begin; slot < slots.end; ++slot) {
      const Index example = words.list[slot].example;
      pool_backward(weights_[slot], op.question[example], keys_[slot].count(), op.question.width,
                    joined_grad_[first + slot] + op.passage.width, weights_grad_[slot],
                    task_->question_grad[example]);
    }
    for (Index slot = slots.begin; slot < slots.end; ++slot) {
      const Index example = words.list[slot].example;
      softmax_backward(weights_[slot], weights_grad_[slot], keys_[slot].count());
      keys_[slot].backward(query_of(slot), 1, factors_.from(slot), weights_grad_.from(slot),
                           query_grad_.from(first + slot), task_->keys_grad[example],
                           task_->v[example].data);
    }
    const Matrix state_grad = state_grad_.from(slots.begin);
    multiply(query_grad_.from(first + slots.begin), size(slots), task_->packed.state, state_grad,
             state_grad);
  }

  // The gradients that no earlier step waits for: the passage's and the weights'.
  void finish_chunk(Words words, Index part, Crew crew) const {
    const GatedTask& task = *task_;
    const GatedOp& op = task.op;
    const Index rows = words.count;
    const Range passage = columns_for(crew, op.passage.width);
    multiply(query_grad_, rows, task.packed.passage, joined_grad_, joined_grad_, passage);
    multiply(logits_grad_, rows, task.packed.gate_passage, joined_grad_, joined_grad_, passage);
    scatter(joined_grad_.from(0, passage.begin), words,
            task.passage_grad.columns(passage.begin, size(passage)));

    const auto mine = [&](Index width) { return share(width, crew.member, crew.size, kLine); };
    const Range joined = mine(op.joined);
    task.w_passage.add_outer(part, query_grad_, joined_, rows,
                             {joined.begin, min(joined.end, op.passage.width)});
    task.w_gate.add_outer(part, logits_grad_, joined_, rows, joined);
    for (Index row = 0; row < rows; ++row) {  // on to the GRU's input, in this member's columns
      const Real* gate = op.saved.gate[words.list[row]] + joined.begin;
      Real* x = joined_[row] + joined.begin;
      each_vector(size(joined), [&](Index i, auto lanes) {
        store(x + i, load(x + i, lanes) * load(gate + i, lanes), lanes);
      });
    }
    task.gru.add_chunk(cell_grads_, joined_, rows, part, joined, crew);
    task.w_state.add_outer(part, query_grad_, cell_grads_.previous, rows, mine(op.units));
    add_rows(query_grad_, rows, task.bias[part].data, mine(op.bias.inputs));
  }

  const GatedTask* task_;
  Keys* keys_;
  CellChunkGrads cell_grads_;
  Matrix joined_, joined_grad_, logits_grad_, query_grad_;  // a row for each word of the chunk
  Matrix factors_, weights_, weights_grad_, state_grad_;    // and of the step
};

}  // namespace

void gated_attention_gru_backward(const Call& call) {
  Scratch scratch;
  const GatedOp op(scratch, call);
  const GatedInputs grads = as_gated_inputs(call.grads);
  const Index count = op.parts.count;
  const GatedTask task{op,
                       op.pack_weights(scratch, pack_for_backward),
                       {op.out, as_sequences(call.upstream["out"]), op.saved.cell, op.reverse},
                       as_sequences(call.results["keys"]),
                       take_sequences(scratch, op.questions, op.narrow),
                       grads.passage,
                       grads.question,
                       {scratch, grads.v, op.passages.examples, 1},
                       {scratch, grads.w_passage, count, op.threads},
                       {scratch, grads.w_state, count, op.threads},
                       {scratch, grads.w_gate, count, op.threads},
                       {scratch, grads.bias, count, 1},
                       {scratch, grads.gru, count, op.threads}};
  const Index words = op.questions.padded_length, examples = op.questions.examples;
  for_each_task(threads_to_copy(examples * words * op.question.width, op.threads), examples,
                [&](Index example, int) {
                  clear(task.keys_grad[example], words, op.narrow);
                  clear(grads.question[example], words, op.question.width);
                });

  const GatedBackward* parts =
      take_each(scratch, count, [&] { return GatedBackward(scratch, op, task); });
  op.for_each_group(
      [&](const Walk& walk, Index part, Crew crew) { parts[part].run(walk, part, crew); });

  task.v.finish();
  task.w_passage.finish();
  task.w_state.finish();
  task.w_gate.finish();
  task.bias.finish();
  task.gru.finish();
  linear_backward(op.question, op.questions, op.w_question, task.keys_grad, grads.question,
                  grads.w_question, call.threads);
  clear_padding(grads.passage, op.passages, call.threads);
}

}  // namespace hybridqa::HYBRIDQA_VARIANT
