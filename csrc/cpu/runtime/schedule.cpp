#include "runtime/schedule.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace hybridqa {
namespace {

constexpr Index kRowUnit = 8;  // a multiple of the vectorised sets' tile heights

template <class T>
T* keep(Scratch& scratch, const std::vector<T>& items) {
  T* kept = static_cast<T*>(scratch.take(items.size() * sizeof(T)));
  std::copy(items.begin(), items.end(), kept);
  return kept;
}

template <class Cost>
std::vector<Index> costliest_first(Index count, const Cost& cost) {
  std::vector<Index> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](Index a, Index b) { return cost(a) > cost(b); });
  return order;
}

Index length_of(const Walk& walk, Index slot) { return walk.lengths[walk.group.examples[slot]]; }

Index rows_at(const Walk& walk, Index step) {
  Index rows = walk.group.count;
  while (rows > 0 && length_of(walk, rows - 1) <= step) --rows;
  return rows;
}

bool fill_chunk(const Walk& walk, Range steps, Chunk& chunk) {
  chunk.first_step = steps.begin;
  chunk.steps = steps.end - steps.begin;
  chunk.rows = 0;
  for (Index step = steps.begin; step < steps.end; ++step) {
    chunk.first_row[step - steps.begin] = chunk.rows;
    for (Index slot = 0, rows = rows_at(walk, step); slot < rows; ++slot) {
      const Index position = walk.reverse ? length_of(walk, slot) - 1 - step : step;
      chunk.words[chunk.rows++] = {walk.group.examples[slot], position};
    }
  }
  chunk.first_row[chunk.steps] = chunk.rows;
  return chunk.steps > 0;
}

}  // namespace

Range share(Index total, Index part, Index parts, Index unit) {
  const auto cut = [&](Index i) {
    return i == parts ? total : std::min(total, (total * i / parts + unit / 2) / unit * unit);
  };
  return {cut(part), cut(part + 1)};
}

Index count_words(Batch batch) {
  return std::accumulate(batch.lengths, batch.lengths + batch.examples, Index{0});
}

Words list_words(Scratch& scratch, Batch batch) {
  Word* list = static_cast<Word*>(scratch.take(count_words(batch) * sizeof(Word)));
  Index count = 0;
  for (Index example = 0; example < batch.examples; ++example) {
    for (Index t = 0; t < batch.lengths[example]; ++t) list[count++] = {example, t};
  }
  return {list, count};
}

Parts deal_examples(Scratch& scratch, Batch batch, Index most) {
  std::vector<std::vector<Index>> hands(most);
  std::vector<Index> loads(most);
  for (Index example : costliest_first(batch.examples, [&](Index i) { return batch.lengths[i]; })) {
    if (batch.lengths[example] == 0) break;
    const auto lightest = std::min_element(loads.begin(), loads.end());
    *lightest += batch.lengths[example];
    hands[lightest - loads.begin()].push_back(example);
  }
  std::vector<Group> parts;
  for (const auto& hand : hands) {
    if (!hand.empty()) parts.push_back({keep(scratch, hand), static_cast<Index>(hand.size())});
  }
  return {keep(scratch, parts), static_cast<Index>(parts.size())};
}

Index count_groups(Group part) { return (part.count + kGroupSize - 1) / kGroupSize; }

Group group_of(Group part, Index index) {
  static_assert(kGroupSize % kRowUnit == 0 && kGroupSize <= kChunkRows);
  const Range units = share((part.count + kRowUnit - 1) / kRowUnit, index, count_groups(part));
  const Index first = units.begin * kRowUnit;
  return {part.examples + first, std::min(part.count, units.end * kRowUnit) - first};
}

bool next_chunk(const Walk& walk, Chunk& chunk) {
  const Index begin = chunk.first_step + chunk.steps;
  Index end = begin, rows = 0;
  while (end < length_of(walk, 0) && (rows += rows_at(walk, end)) <= kChunkRows) ++end;
  return fill_chunk(walk, {begin, end}, chunk);
}

bool previous_chunk(const Walk& walk, Chunk& chunk) {
  const Index end = chunk.steps > 0 ? chunk.first_step : length_of(walk, 0);
  Index begin = end, rows = 0;
  while (begin > 0 && (rows += rows_at(walk, begin - 1)) <= kChunkRows) --begin;
  return fill_chunk(walk, {begin, end}, chunk);
}

Pieces cut_queries(Scratch& scratch, Batch queries, Batch keys, int threads) {
  const auto cost = [&](Index i) { return 1.0 * queries.lengths[i] * keys.lengths[i]; };
  double total = 1;
  for (Index i = 0; i < queries.examples; ++i) total += cost(i);

  std::vector<Piece> pieces;
  for (Index example : costliest_first(queries.examples, cost)) {
    const Index length = queries.lengths[example];
    const auto wanted = static_cast<Index>(std::ceil(2 * threads * cost(example) / total));
    const Index most = threads == 1 ? 1 : std::min<Index>(threads, length / (2 * kRowUnit));
    const Index count = std::max<Index>(1, std::min(wanted, most));
    for (Index i = 0; i < count; ++i) {
      pieces.push_back({example, share(length, i, count, kRowUnit)});
    }
  }
  return {keep(scratch, pieces), static_cast<Index>(pieces.size())};
}

}  // namespace hybridqa
