// Parallel loops over tasks and words, and sums that do not depend on the threads' timing.

#pragma once

#include "math/views.h"
#include "runtime/helper.h"
#include "runtime/threads.h"

namespace hybridqa::HYBRIDQA_VARIANT {

// One thread where waking the others would cost more than they save.
inline int threads_to_copy(Index elements, int threads) { return elements < 30'000 ? 1 : threads; }
inline int threads_to_multiply(double terms, int threads) { return terms < 1e6 ? 1 : threads; }

// Calls `body(task, worker)`.
template <class Body>
void for_each_task(int threads, Index tasks, const Body& body) {
  run_tasks(threads, tasks, call_closure<Body>, &body);
}

// Calls `body(crew)` on each thread.
template <class Body>
void as_one_crew(int threads, const Body& body) {
  run_crew(threads, call_closure<Body>, &body);
}

// Calls `body(helper)` once.
template <class Body>
void with_helper(int threads, const Body& body) {
  run_helped(threads, call_closure<Body>, &body);
}

// Calls `own()` and then `errand()`, unless a helper runs the errand meanwhile.
template <class Own, class Errand>
void side_by_side(Helper* helper, const Own& own, const Errand& errand) {
  if (helper) offer(*helper, call_closure<Errand>, &errand);
  own();
  helper ? settle(*helper) : errand();
}

// A batch's real words in equal parts, one for each thread.
struct WordParts {
  Words words;
  Index count;
  int threads;

  WordParts(Scratch& scratch, Batch batch, Index terms_per_word, int most)
      : words(list_words(scratch, batch)),
        threads(threads_to_multiply(1.0 * words.count * terms_per_word, most)) {
    count = max(1, min(threads, ceil_div(words.count, kChunkRows)));
  }

  // Calls `body(words, part)` on at most kChunkRows words at a time.
  template <class Body>
  void for_each_chunk(const Body& body) const {
    for_each_task(threads, count, [&](Index part, int) {
      const Range mine = share(words.count, part, count, kTileRows);
      for (Index i = mine.begin; i < mine.end; i += kChunkRows) {
        body(Words{words.list + i, min(kChunkRows, mine.end - i)}, part);
      }
    });
  }

  // For work that keeps no sums: `body(words, worker)`, by whichever thread is free.
  template <class Body>
  void share_chunks(const Body& body) const {
    const Index chunks = ceil_div(words.count, kChunkRows);
    for_each_task(threads, chunks, [&](Index chunk, int worker) {
      const Index first = chunk * kChunkRows;
      body(Words{words.list + first, min(kChunkRows, words.count - first)}, worker);
    });
  }
};

// A weight's gradient, of which each part of the work keeps its own total, starting at zero.
class PartialSums {
 public:
  PartialSums() = default;
  PartialSums(Scratch& scratch, Weight total, Index parts, int threads);

  Matrix operator[](Index part) const {
    return part == 0 ? total_.values : others_.from((part - 1) * total_.outputs);
  }

  // As `add_outer`, to a part's total.
  void add_outer(Index part, Matrix left, Matrix right, Index rows, Range columns) const;

  // Adds the parts up, in order.
  void finish() const;

 private:
  template <class Body>
  void for_each_rows(const Body& body) const;

  Weight total_;
  Matrix others_;
  Index parts_;
  int threads_;
};

void clear_padding(Sequences sequences, Batch batch, int threads);

}  // namespace hybridqa::HYBRIDQA_VARIANT
