#include "math/parallel.h"

#include "math/matmul.h"

namespace hybridqa::HYBRIDQA_VARIANT {

template <class Body>
void PartialSums::for_each_rows(const Body& body) const {
  for_each_task(threads_, threads_,
                [&](Index task, int) { body(share(total_.outputs, task, threads_)); });
}

PartialSums::PartialSums(Scratch& scratch, Weight total, Index parts, int threads)
    : total_(total),
      parts_(max(parts, 1)),
      threads_(threads_to_copy(parts_ * total.outputs * total.inputs, threads)) {
  others_ = take_matrix(scratch, (parts_ - 1) * total.outputs, total.inputs);
  for_each_rows([&](Range rows) {
    for (Index part = 0; part < parts_; ++part) {
      clear((*this)[part].from(rows.begin), size(rows), total_.inputs);
    }
  });
}

void PartialSums::add_outer(Index part, Matrix left, Matrix right, Index rows,
                            Range columns) const {
  Weight total = total_;
  total.values = (*this)[part];
  HYBRIDQA_VARIANT::add_outer(left, right, rows, total, columns);
}

void PartialSums::finish() const {
  if (parts_ == 1) return;
  for_each_rows([&](Range rows) {
    for (Index row = rows.begin; row < rows.end; ++row) {
      for (Index part = 1; part < parts_; ++part) {
        add((*this)[part][row], total_.values[row], total_.inputs);
      }
    }
  });
}

void clear_padding(Sequences sequences, Batch batch, int threads) {
  const Index padding = batch.examples * batch.padded_length - count_words(batch);
  if (padding == 0 || sequences.width == 0) return;
  threads = threads_to_copy(padding * sequences.width, threads);
  for_each_task(threads, batch.examples, [&](Index example, int) {
    const Index length = batch.lengths[example];
    clear(sequences[example].from(length), batch.padded_length - length, sequences.width);
  });
}

}  // namespace hybridqa::HYBRIDQA_VARIANT
