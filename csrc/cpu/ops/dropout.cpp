// Joins one or two sequences and drops elements, padding included.

#include "math/dropout.h"

#include "math/parallel.h"
#include "ops/ops.h"

namespace hybridqa::HYBRIDQA_VARIANT {

void dropout(const Call& call) {
  const Joined x = as_joined(call.inputs, call);
  const Array& result = call.results["out"];
  const Sequences out = as_sequences(result);
  const Index words = result.size[1], places = result.size[0] * words;
  const int threads = threads_to_copy(places * out.width, call.threads);
  for_each_task(threads, ceil_div(places, kChunkRows), [&](Index task, int) {
    for (Index i = task * kChunkRows; i < min(places, (task + 1) * kChunkRows); ++i) {
      const Word word{i / words, i % words};
      x.read(word, out[word]);
    }
  });
}

}  // namespace hybridqa::HYBRIDQA_VARIANT
