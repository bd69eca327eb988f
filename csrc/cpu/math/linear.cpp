#include "math/linear.h"

#include "math/matmul.h"
#include "math/parallel.h"

namespace hybridqa::HYBRIDQA_VARIANT {
namespace {

struct LinearBuffers {
  Matrix outputs, inputs;  // a chunk of each, or of their gradients
};

LinearBuffers* take_linear_buffers(Scratch& scratch, Index count, Weight weight) {
  return take_each(scratch, count, [&] {
    return LinearBuffers{take_matrix(scratch, kChunkRows, weight.outputs),
                         take_matrix(scratch, kChunkRows, weight.inputs)};
  });
}

// Calls `keep(row, word)` with the input's gradient at each word.
template <class Keep>
void differentiate_linear(const Joined& x, Batch batch, Weight weight, Sequences out_grad,
                          Weight weight_grad, int threads, const Keep& keep) {
  Scratch scratch;
  const WordParts parts(scratch, batch, 2 * weight.outputs * weight.inputs, threads);
  const Packed packed = pack_for_backward(scratch, weight, threads);
  const PartialSums sums(scratch, weight_grad, parts.count, threads);
  const LinearBuffers* buffers = take_linear_buffers(scratch, parts.count, weight);
  parts.for_each_chunk([&](Words words, Index part) {
    const auto [outputs, inputs] = buffers[part];
    for (Index i = 0; i < words.count; ++i) x.read(words.list[i], inputs[i]);
    gather(out_grad, words, outputs);
    sums.add_outer(part, outputs, inputs, words.count, {0, weight.inputs});
    multiply(outputs, words.count, packed, inputs);
    for (Index i = 0; i < words.count; ++i) keep(inputs[i], words.list[i]);
  });
  sums.finish();
}

}  // namespace

void linear_forward(const Joined& x, Batch batch, Weight weight, Sequences out, int threads,
                    Weight bias) {
  Scratch scratch;
  const WordParts parts(scratch, batch, weight.outputs * weight.inputs, threads);
  const Packed packed = pack_for_forward(scratch, weight, threads);
  const LinearBuffers* buffers = take_linear_buffers(scratch, parts.count, weight);
  parts.share_chunks([&](Words words, int worker) {
    const auto [outputs, inputs] = buffers[worker];
    for (Index i = 0; i < words.count; ++i) x.read(words.list[i], inputs[i]);
    multiply(inputs, words.count, packed, outputs, in_every_row(bias));
    scatter(outputs, words, out);
  });
}

void linear_backward(Sequences x, Batch batch, Weight weight, Sequences out_grad, Sequences x_grad,
                     Weight weight_grad, int threads) {
  differentiate_linear({x}, batch, weight, out_grad, weight_grad, threads,
                       [&](const Real* row, Word word) { add(row, x_grad[word], x.width); });
}

void linear_backward(const Joined& x, Batch batch, Weight weight, Sequences out_grad,
                     const Joined& x_grad, Weight weight_grad, int threads) {
  differentiate_linear(x, batch, weight, out_grad, weight_grad, threads,
                       [&](const Real* row, Word word) { x_grad.write(row, word); });
}

}  // namespace hybridqa::HYBRIDQA_VARIANT
