// The gated-attention GRU's forward pass. gated_attention_gru.h says how the work is split.

#include "math/linear.h"
#include "ops/gated_attention_gru.h"
#include "ops/ops.h"

namespace hybridqa::HYBRIDQA_VARIANT {
namespace {

// Calls `product(columns)` on each half of the columns, or with no helper on them all.
template <class Product>
void in_halves(Helper* helper, Range columns, const Product& product) {
  if (!helper) return product(columns);
  const Index middle = columns.begin + share(size(columns), 0, 2, kPanel).end;
  side_by_side(
      helper, [&] { product({columns.begin, middle}); }, [&] { product({middle, columns.end}); });
}

// One part's recurrence. Its crew shares these buffers.
class GatedForward {
 public:
  GatedForward(Scratch& scratch, const GatedOp& op, const GatedPacked& packed, bool save)
      : op_(&op),
        packed_(&packed),
        save_(save),
        keys_(op.take_keys(scratch)),
        joined_(take_matrix(scratch, kChunkRows, op.joined)),
        logits_(take_matrix(scratch, kChunkRows, op.joined)),
        query_(take_matrix(scratch, kChunkRows, op.narrow)),
        factors_(take_matrix(scratch, kGroupSize, op.narrow)),
        weights_(take_matrix(scratch, kGroupSize, op.questions.padded_length)),
        gated_(take_matrix(scratch, kGroupSize, op.joined)),
        from_input_(take_matrix(scratch, kGroupSize, 3 * op.units)),
        from_state_(take_matrix(scratch, kGroupSize, 3 * op.units)),
        state_(take_matrix(scratch, kGroupSize, op.units)) {}

  void run(const Walk& walk, Sequences keys, Crew crew, Helper* helper) const {
    const GatedOp& op = *op_;
    const Range slots = rows_for(crew, walk.group.count);
    const Range gate_columns = columns_for(crew, op.joined);
    const Range cell_columns = columns_for(crew, 3 * op.units);
    for (Index slot = slots.begin; slot < slots.end; ++slot) {
      const Index example = walk.group.examples[slot];
      keys_[slot].prepare(keys[example], op.questions.lengths[example]);
      clear(state_[slot], op.units);
    }
    for (Chunk chunk{}; next_chunk(walk, chunk);) {
      const Range own = rows_for(crew, chunk.rows);
      gather(op.passage, {chunk.words + own.begin, size(own)}, joined_.from(own.begin));
      multiply(joined_.from(own.begin), size(own), packed_->passage, query_.from(own.begin),
               in_every_row(op.bias));
      wait_for(crew);
      in_halves(helper, gate_columns, [&](Range columns) {
        multiply(joined_, chunk.rows, packed_->gate_passage, logits_, kNothing, columns);
      });

      for (Index step = 0; step < chunk.steps; ++step) {
        const Index first = chunk.first_row[step], rows = chunk.first_row[step + 1] - first;
        const Words words{chunk.words + first, rows};
        const Range mine{slots.begin, min(slots.end, rows)};
        const auto gate_input = [&] {
          attend(words, first, mine);
          wait_for(crew);
          gate(words, first, gate_columns);
        };
        side_by_side(helper, gate_input, [&] {
          multiply(state_, rows, packed_->weight_hh, from_state_, in_every_row(op.gru.bias_hh),
                   cell_columns);
        });
        wait_for(crew);
        in_halves(helper, cell_columns, [&](Range columns) {
          multiply(gated_, rows, packed_->weight_ih, from_input_, in_every_row(op.gru.bias_ih),
                   columns);
        });
        wait_for(crew);
        for (Index slot = mine.begin; slot < mine.end; ++slot) {
          const Word word = words.list[slot];
          const Word next{word.example, word.position + (op.reverse ? -1 : 1)};
          expect(op.out[next], op.units);
          gru_step(op.units, from_input_[slot], from_state_[slot], state_[slot], op.out[word],
                   save_ ? op.saved.cell[word] : nullptr);
        }
      }
    }
  }

 private:
  // Puts each word's context beside its passage vector.
  void attend(Words words, Index first, Range slots) const {
    const GatedOp& op = *op_;
    const Matrix query = query_.from(first + slots.begin);
    multiply(state_.from(slots.begin), size(slots), packed_->state, query, query);
    for (Index slot = slots.begin; slot < slots.end; ++slot) {
      keys_[slot].attend(query_.from(first + slot), 1, factors_.from(slot), weights_.from(slot));
    }
    for (Index slot = slots.begin; slot < slots.end; ++slot) {
      const Word word = words.list[slot];
      Real* context = joined_[first + slot] + op.passage.width;
      pool(weights_[slot], op.question[word.example], keys_[slot].count(), op.question.width,
           context);
      if (!save_) continue;
      stow(context, op.saved.context[word], op.question.width);
      stow(query_[first + slot], op.saved.query[word], op.narrow);
    }
  }

  void gate(Words words, Index first, Range columns) const {
    const Matrix logits = logits_.from(first), joined = joined_.from(first);
    multiply(joined.from(0, op_->passage.width), words.count, packed_->gate_context, logits, logits,
             columns);
    for (Index slot = 0, i = columns.begin; slot < words.count; ++slot) {
      apply_gate(size(columns), logits[slot] + i, joined[slot] + i, gated_[slot] + i);
      if (save_) stow(logits[slot] + i, op_->saved.gate[words.list[slot]] + i, size(columns));
    }
  }

  const GatedOp* op_;
  const GatedPacked* packed_;
  bool save_;
  Keys* keys_;
  Matrix joined_, logits_, query_;  // a row for each word of the chunk
  Matrix factors_, weights_, gated_, from_input_, from_state_, state_;  // and of the step
};

}  // namespace

void gated_attention_gru_forward(const Call& call) {
  Scratch scratch;
  const GatedOp op(scratch, call);
  const Sequences keys = call.save ? as_sequences(call.results["keys"])
                                   : take_sequences(scratch, op.questions, op.narrow);
  linear_forward({op.question}, op.questions, op.w_question, keys, call.threads);

  const GatedPacked packed = op.pack_weights(scratch, pack_for_forward);
  const GatedForward* parts = take_each(
      scratch, op.parts.count, [&] { return GatedForward(scratch, op, packed, call.save); });
  const auto run = [&](Helper* helper) {
    op.for_each_group([&](const Walk& walk, Index part, Crew crew) {
      parts[part].run(walk, keys, crew, helper);
    });
  };
  op.helped ? with_helper(op.threads, run) : run(nullptr);

  clear_padding(op.out, op.passages, call.threads);
  if (!call.save) return;
  clear_padding(keys, op.questions, call.threads);
  clear_padding(as_sequences(call.results["steps"]), op.passages, call.threads);
}

}  // namespace hybridqa::HYBRIDQA_VARIANT
