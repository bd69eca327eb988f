// How a batch of uneven lengths is cut into work for threads. Padding never becomes work.

#pragma once

#include "runtime/call.h"
#include "runtime/scratch.h"

namespace hybridqa {

constexpr Index kGroupSize = 32;   // the most examples that step through a recurrence together
constexpr Index kChunkRows = 128;  // the most words whose products are taken at once

struct Range {
  Index begin, end;
};

// Share `part` of `parts` of [0, total), cut at multiples of `unit`.
Range share(Index total, Index part, Index parts, Index unit = 1);

struct Batch {
  Index examples, padded_length;
  const Index* lengths;
};

struct Word {
  Index example, position;
};

struct Words {
  const Word* list;
  Index count;
};

Index count_words(Batch batch);
Words list_words(Scratch& scratch, Batch batch);

// Examples, longest first.
struct Group {
  const Index* examples;
  Index count;
};

// The examples that have words, dealt into at most `most` parts of nearly equal word counts.
struct Parts {
  const Group* list;
  Index count;
};
Parts deal_examples(Scratch& scratch, Batch batch, Index most);

// A part is run as one or more groups of at most kGroupSize examples.
Index count_groups(Group part);
Group group_of(Group part, Index index);

// Some consecutive steps of a group's recurrence, with one row for each word, step by step. Every
// step's rows are those of the group's first few examples, since the longest come first.
struct Chunk {
  Index first_step, steps, rows;
  Index first_row[kChunkRows + 1];  // of each step
  Word words[kChunkRows];
};

struct Walk {
  Group group;
  const Index* lengths;
  bool reverse;  // from each example's last word to its first
};

// These move `chunk` along the walk, and return false at its end. Start from `Chunk{}`.
bool next_chunk(const Walk& walk, Chunk& chunk);
bool previous_chunk(const Walk& walk, Chunk& chunk);

// A run of one example's queries. An example is cut only if it is too much for one thread.
struct Piece {
  Index example;
  Range queries;
};

// Costliest example first, with the pieces of an example side by side and in order.
struct Pieces {
  const Piece* list;
  Index count;
};
Pieces cut_queries(Scratch& scratch, Batch queries, Batch keys, int threads);

}  // namespace hybridqa
