// A recurrent cell's four weights and their gradients, whatever its gates.

#pragma once

#include "math/matmul.h"
#include "math/parallel.h"

namespace hybridqa::HYBRIDQA_VARIANT {

struct Cell {
  Weight weight_ih, weight_hh, bias_ih, bias_hh;
};

inline Cell as_cell(const Arrays& x) {
  return {as_weight(x["weight_ih"]), as_weight(x["weight_hh"]), as_weight(x["bias_ih"]),
          as_weight(x["bias_hh"])};
}

// The gradients of a chunk's two products, and the states that its steps started from.
struct CellChunkGrads {
  Matrix from_input, from_state, previous;
};

// The gradients of a cell's four weights.
class CellSums {
 public:
  CellSums(Scratch& scratch, const Cell& totals, Index parts, int threads)
      : weight_ih_(scratch, totals.weight_ih, parts, threads),
        weight_hh_(scratch, totals.weight_hh, parts, threads),
        bias_ih_(scratch, totals.bias_ih, parts, threads),
        bias_hh_(scratch, totals.bias_hh, parts, threads),
        gates_(totals.weight_hh.outputs),
        units_(totals.weight_hh.inputs) {}

  // A member of a crew adds its share, and reads only `columns` of `inputs`.
  void add_chunk(const CellChunkGrads& grads, Matrix inputs, Index rows, Index part, Range columns,
                 Crew crew) const {
    const auto mine = [&](Index width) { return share(width, crew.member, crew.size, kLine); };
    weight_hh_.add_outer(part, grads.from_state, grads.previous, rows, mine(units_));
    add_rows(grads.from_state, rows, bias_hh_[part].data, mine(gates_));
    weight_ih_.add_outer(part, grads.from_input, inputs, rows, columns);
    add_rows(grads.from_input, rows, bias_ih_[part].data, mine(gates_));
  }

  void finish() const {
    weight_ih_.finish();
    weight_hh_.finish();
    bias_ih_.finish();
    bias_hh_.finish();
  }

 private:
  PartialSums weight_ih_, weight_hh_, bias_ih_, bias_hh_;
  Index gates_, units_;
};

}  // namespace hybridqa::HYBRIDQA_VARIANT
