// Steps that treat each word by itself.

#include "engine/steps/table.h"
#include "math/activations.h"
#include "math/matmul.h"

namespace hybridqa::HYBRIDQA_VARIANT {
namespace {

// As torch's LayerNorm, with its default epsilon.
void normalise(Real* row, Index width, const Real* gain, const Real* shift) {
  Vec sums{};
  each_vector(width, [&](Index i, auto lanes) { sums += load(row + i, lanes); });
  const Real mean = sum_of(sums) / width;
  each_vector(width,
              [&](Index i, auto lanes) { store(row + i, load(row + i, lanes) - mean, lanes); });
  const Real factor = 1 / __builtin_sqrtf(dot(row, row, width) / width + 1e-5f);
  each_vector(width, [&](Index i, auto lanes) {
    store(row + i, load(row + i, lanes) * factor * load(gain + i, lanes) + load(shift + i, lanes),
          lanes);
  });
}

}  // namespace

// From words' vectors to their rows of the two tables that `word_inputs` reads.
void describe_words(const Call& call) {
  Scratch scratch;
  const Weight vectors = as_weight(call.inputs["vectors"]);
  const Index words = vectors.outputs, size = vectors.inputs;
  const Matrix table = as_weight(call.inputs["table"]).values;
  if (const Array* weight = call.inputs.find("weight")) {
    multiply(vectors.values, words, pack_for_forward(scratch, as_weight(*weight), 1), table);
  } else {
    copy(vectors.values, table, words, size);
  }
  const Matrix directions = as_weight(call.inputs.find("directions")).values;
  for (Index i = 0; directions.data && i < words; ++i) {
    const Real norm = __builtin_sqrtf(dot(vectors.values[i], vectors.values[i], size));
    copy(vectors.values[i], directions[i], size);
    scale(1 / (norm < 1e-12f ? 1e-12f : norm), directions[i], size);
  }
}

// out = f(x · weightᵀ + bias), where a flag names f. That of "gate" is σ(·) ∘ x.
void linear(const Call& call) {
  Scratch scratch;
  const Packed weight = pack_for_forward(scratch, as_weight(call.inputs["weight"]), 1);
  const Matrix bias = in_every_row(as_weight(call.inputs.find("bias")));
  const bool relu = call.flags.find("relu"), bent = call.flags.find("tanh");
  const bool gate = call.flags.find("gate");
  each_example(call, [&](Matrix x, Matrix out, Index words, Index) {
    multiply(x, words, weight, out, bias);
    for (Index t = 0; (relu || bent || gate) && t < words; ++t) {
      each_vector(weight.width, [&](Index i, auto lanes) {
        const Vec y = load(out[t] + i, lanes);
        if (gate) return store(out[t] + i, sigmoid(y) * load(x[t] + i, lanes), lanes);
        store(out[t] + i, relu ? larger(Vec{}, y) : tanh(y), lanes);
      });
    }
  });
}

// out = x, plus `other` if that is given, then normalised if `gain` and `shift` are.
void blend(const Call& call) {
  const Array* other = call.inputs.find("other");
  const Real* gain = as_weight(call.inputs.find("gain")).values.data;
  const Real* shift = as_weight(call.inputs.find("shift")).values.data;
  const Index width = call.inputs["x"].size[2];
  each_example(call, [&](Matrix x, Matrix out, Index words, Index example) {
    for (Index t = 0; t < words; ++t) {
      copy(x[t], out[t], width);
      if (other) add(as_sequences(*other)[example][t], out[t], width);
      if (gain) normalise(out[t], width, gain, shift);
    }
  });
}

// out = `row`, and then x's rows.
void prefix(const Call& call) {
  const Weight row = as_weight(call.inputs["row"]);
  each_example(call, [&](Matrix x, Matrix out, Index words, Index) {
    copy(row.values[0], out[0], row.inputs);
    copy(x, out.from(1), words, row.inputs);
  });
}

}  // namespace hybridqa::HYBRIDQA_VARIANT
